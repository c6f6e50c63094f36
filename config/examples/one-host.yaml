# Everything on one host, with no open port. Copy it to /etc/kiln/kiln.yaml.
role: all
manifests: /etc/kiln/manifests
http-addr: 127.0.0.1:9476
