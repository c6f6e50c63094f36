# Wider than what was seen: no stable label sets web-2 apart from the other Pods of shop/{app=web}, so all get the same rules.
# NOT ALLOWED, as a NetworkPolicy can name only TCP, UDP and SCTP: shop/web-1 → shop/db-0 icmp.
# Closed entirely, as no connection of theirs was seen: shop/{app=on}, shop/{app=x?---}.
# No DNS query was seen, so none is allowed, from: shop/{app=db}.
# DNS was seen only over UDP, and long answers need TCP port 53 too, from: shop/{app=web}.
# Nodes have no Pod labels, so they are named by address, and a new Node will need a rule: 100.64.0.2 (a).
# Addresses outside are allowed one by one. Widen those that stand for a DNS name, or for any client: 203.0.113.8, 203.0.113.9.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: seen-db
  namespace: shop
spec:
  podSelector: {matchLabels: {app: db}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app: web}}
      ports: [{protocol: TCP, port: 5432}]
  egress:
    - to:
        - ipBlock: {cidr: 203.0.113.8/31}
      ports: [{protocol: TCP, port: 443, endPort: 445}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: seen-on-x
  namespace: shop
spec:
  podSelector: {matchExpressions: [{key: app, operator: In, values: ["on", "x\n---"]}]}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: seen-web
  namespace: shop
spec:
  podSelector: {matchLabels: {app: web}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - ipBlock: {cidr: 100.64.0.2/32}
      ports: [{protocol: TCP, port: 8080}]
  egress:
    - to:
        - podSelector: {matchLabels: {app: db}}
      ports: [{protocol: TCP, port: 5432}]
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {app: dns}}
      ports: [{protocol: UDP, port: 53}]
