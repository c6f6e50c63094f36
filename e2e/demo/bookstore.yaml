# What `make lab` has traffic in: a store on a small Subnet, whose cart and database are guarded.
apiVersion: kubeovn.io/v1
kind: Subnet
metadata: {name: store}
spec:
  cidrBlock: 10.20.0.0/28
  namespaces: [store]
  natOutgoing: true
---
apiVersion: v1
kind: Service
metadata: {name: cart, namespace: store}
spec:
  clusterIP: 10.96.0.20
  selector: {app: cart}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: cart, namespace: store}
spec:
  podSelector: {matchLabels: {app: cart}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: front}}
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: orders, namespace: store}
spec:
  podSelector: {matchLabels: {app: orders}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: cart}}
      ports: [{port: 5432}]
