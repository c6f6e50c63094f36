# A router, and two dual-stack networks behind it.
apiVersion: kubeovn.io/v1
kind: Vpc
metadata:
  name: shop
---
apiVersion: kubeovn.io/v1
kind: Subnet
metadata:
  name: blue
spec:
  vpc: shop
  cidrBlock: 10.1.0.0/24,fd00:1::/64
---
apiVersion: kubeovn.io/v1
kind: Subnet
metadata:
  name: green
spec:
  vpc: shop
  cidrBlock: 10.2.0.0/24,fd00:2::/64
  gateway: 10.2.0.254,fd00:2::fe
  excludeIps:
    - 10.2.0.1..10.2.0.9
