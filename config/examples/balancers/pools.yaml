# Addresses of the hosts' own network, for which one Node answers ARP and neighbour solicitations.
apiVersion: kiln.internal/v1
kind: LoadBalancerPool
metadata:
  name: lan
spec:
  addresses: [192.0.2.200-192.0.2.219, "2001:db8::200/120"]
---
# Addresses that the Nodes with a label announce by BGP, for the Services of one namespace that ask for them.
apiVersion: kiln.internal/v1
kind: LoadBalancerPool
metadata:
  name: public
spec:
  addresses: [203.0.113.0/28]
  announce: BGP
  autoAssign: false
  namespaces: [shop]
  nodeSelector:
    matchLabels: {edge: "true"}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
  annotations:
    kiln/load-balancer-ips: 203.0.113.1
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
