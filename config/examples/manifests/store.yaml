# A Service, whose Pods take connections only from those labelled app=front.
apiVersion: v1
kind: Service
metadata:
  name: store
spec:
  clusterIP: 10.96.0.80
  selector: {app: store}
  ports:
    - {port: 80, targetPort: 8080}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: store
spec:
  podSelector:
    matchLabels: {app: store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: front}
