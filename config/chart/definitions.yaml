# Made by `go generate ./config/...`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: unapproved, kiln's own definition of this API
  name: adminnetworkpolicies.policy.networking.k8s.io
spec:
  group: policy.networking.k8s.io
  names:
    kind: AdminNetworkPolicy
    plural: adminnetworkpolicies
    shortNames:
      - anp
    singular: adminnetworkpolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.priority
          name: Priority
          type: integer
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ingress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                priority:
                  maximum: 1000
                  minimum: 0
                  type: integer
                subject:
                  properties:
                    domainNames:
                      items:
                        type: string
                      type: array
                    namespaces:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    networks:
                      items:
                        type: string
                      type: array
                    nodes:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    pods:
                      properties:
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tier:
                  enum:
                    - Admin
                    - Baseline
                  type: string
              required:
                - subject
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: adminpolicybasedexternalroutes.k8s.ovn.org
spec:
  group: k8s.ovn.org
  names:
    kind: AdminPolicyBasedExternalRoute
    plural: adminpolicybasedexternalroutes
    shortNames:
      - apbexternalroute
    singular: adminpolicybasedexternalroute
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                from:
                  properties:
                    namespaceSelector:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                    - namespaceSelector
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nextHops:
                  properties:
                    dynamic:
                      items:
                        properties:
                          bfdEnabled:
                            type: boolean
                          namespaceSelector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                    - key
                                    - operator
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          networkAttachmentName:
                            type: string
                          podSelector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                    - key
                                    - operator
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                          - podSelector
                          - namespaceSelector
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    static:
                      items:
                        properties:
                          bfdEnabled:
                            type: boolean
                          ip:
                            type: string
                        required:
                          - ip
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              required:
                - from
                - nextHops
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: assertions.kiln.internal
spec:
  group: kiln.internal
  names:
    kind: Assertion
    plural: assertions
    shortNames: []
    singular: assertion
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.expect
          name: Expect
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                exceptFrom:
                  items:
                    properties:
                      logicalPort:
                        type: string
                      logicalSwitch:
                        type: string
                      namespace:
                        type: string
                      namespaceSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networks:
                        items:
                          type: string
                        type: array
                      nodeSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      outside:
                        type: boolean
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      portGroup:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                exceptTo:
                  items:
                    properties:
                      logicalPort:
                        type: string
                      logicalSwitch:
                        type: string
                      namespace:
                        type: string
                      namespaceSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networks:
                        items:
                          type: string
                        type: array
                      nodeSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      outside:
                        type: boolean
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      portGroup:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                expect:
                  enum:
                    - Allowed
                    - Blocked
                  type: string
                from:
                  items:
                    properties:
                      logicalPort:
                        type: string
                      logicalSwitch:
                        type: string
                      namespace:
                        type: string
                      namespaceSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networks:
                        items:
                          type: string
                        type: array
                      nodeSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      outside:
                        type: boolean
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      portGroup:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ports:
                  items:
                    properties:
                      endPort:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      port:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      protocol:
                        enum:
                          - TCP
                          - UDP
                          - SCTP
                          - ICMP
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                to:
                  items:
                    properties:
                      logicalPort:
                        type: string
                      logicalSwitch:
                        type: string
                      namespace:
                        type: string
                      namespaceSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      networks:
                        items:
                          type: string
                        type: array
                      nodeSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      outside:
                        type: boolean
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      portGroup:
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
              required:
                - expect
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: unapproved, kiln's own definition of this API
  name: baselineadminnetworkpolicies.policy.networking.k8s.io
spec:
  group: policy.networking.k8s.io
  names:
    kind: BaselineAdminNetworkPolicy
    plural: baselineadminnetworkpolicies
    shortNames:
      - banp
    singular: baselineadminnetworkpolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1alpha1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ingress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                priority:
                  maximum: 1000
                  minimum: 0
                  type: integer
                subject:
                  properties:
                    domainNames:
                      items:
                        type: string
                      type: array
                    namespaces:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    networks:
                      items:
                        type: string
                      type: array
                    nodes:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    pods:
                      properties:
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tier:
                  enum:
                    - Admin
                    - Baseline
                  type: string
              required:
                - subject
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bgp-confs.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: BgpConf
    plural: bgp-confs
    shortNames: []
    singular: bgpconf
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.localASN
          name: LocalASN
          type: integer
        - jsonPath: .spec.peerASN
          name: PeerASN
          type: integer
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                connectTime:
                  type: string
                ebgpMultiHop:
                  type: boolean
                gracefulRestart:
                  type: boolean
                holdTime:
                  type: string
                keepaliveTime:
                  type: string
                localASN:
                  maximum: 4294967295
                  minimum: 1
                  type: integer
                neighbours:
                  items:
                    type: string
                  type: array
                password:
                  type: string
                peerASN:
                  maximum: 4294967295
                  minimum: 1
                  type: integer
                routerId:
                  type: string
              required:
                - localASN
                - peerASN
                - neighbours
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: unapproved, kiln's own definition of this API
  name: clusternetworkpolicies.policy.networking.k8s.io
spec:
  group: policy.networking.k8s.io
  names:
    kind: ClusterNetworkPolicy
    plural: clusternetworkpolicies
    shortNames:
      - cnp
    singular: clusternetworkpolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.tier
          name: Tier
          type: string
        - jsonPath: .spec.priority
          name: Priority
          type: integer
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1beta1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ingress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                priority:
                  maximum: 1000
                  minimum: 0
                  type: integer
                subject:
                  properties:
                    domainNames:
                      items:
                        type: string
                      type: array
                    namespaces:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    networks:
                      items:
                        type: string
                      type: array
                    nodes:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    pods:
                      properties:
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tier:
                  enum:
                    - Admin
                    - Baseline
                  type: string
              required:
                - subject
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: false
      subresources:
        status: {}
    - additionalPrinterColumns:
        - jsonPath: .spec.tier
          name: Tier
          type: string
        - jsonPath: .spec.priority
          name: Priority
          type: integer
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1alpha2
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ingress:
                  items:
                    properties:
                      action:
                        enum:
                          - Allow
                          - Accept
                          - Deny
                          - Pass
                        type: string
                      from:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            namedPort:
                              type: string
                            portNumber:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            portRange:
                              properties:
                                end:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                port:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                protocol:
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                  type: string
                                start:
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      protocols:
                        items:
                          properties:
                            destinationNamedPort:
                              type: string
                            sctp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tcp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            udp:
                              properties:
                                destinationPort:
                                  properties:
                                    number:
                                      maximum: 65535
                                      minimum: 0
                                      type: integer
                                    range:
                                      properties:
                                        end:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        port:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                        protocol:
                                          enum:
                                            - TCP
                                            - UDP
                                            - SCTP
                                          type: string
                                        start:
                                          maximum: 65535
                                          minimum: 0
                                          type: integer
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        items:
                          properties:
                            domainNames:
                              items:
                                type: string
                              type: array
                            namespaces:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            networks:
                              items:
                                type: string
                              type: array
                            nodes:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                      - key
                                      - operator
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            pods:
                              properties:
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                podSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                          - key
                                          - operator
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    required:
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                priority:
                  maximum: 1000
                  minimum: 0
                  type: integer
                subject:
                  properties:
                    domainNames:
                      items:
                        type: string
                      type: array
                    namespaces:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    networks:
                      items:
                        type: string
                      type: array
                    nodes:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                              - key
                              - operator
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    pods:
                      properties:
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                  - key
                                  - operator
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                tier:
                  enum:
                    - Admin
                    - Baseline
                  type: string
              required:
                - subject
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egressfirewalls.k8s.ovn.org
spec:
  group: k8s.ovn.org
  names:
    kind: EgressFirewall
    plural: egressfirewalls
    shortNames: []
    singular: egressfirewall
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      ports:
                        items:
                          properties:
                            end:
                              maximum: 65535
                              minimum: 0
                              type: integer
                            port:
                              maximum: 65535
                              minimum: 0
                              type: integer
                            protocol:
                              enum:
                                - TCP
                                - UDP
                                - SCTP
                              type: string
                            start:
                              maximum: 65535
                              minimum: 0
                              type: integer
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      to:
                        properties:
                          cidrSelector:
                            type: string
                          dnsName:
                            type: string
                          nodeSelector:
                            properties:
                              matchExpressions:
                                items:
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      type: string
                                    values:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                    - key
                                    - operator
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              matchLabels:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type:
                        enum:
                          - Allow
                          - Deny
                        type: string
                    required:
                      - type
                      - to
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egressips.k8s.ovn.org
spec:
  group: k8s.ovn.org
  names:
    kind: EgressIP
    plural: egressips
    shortNames:
      - eip
    singular: egressip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.egressIPs
          name: Addresses
          type: string
        - jsonPath: .status.items[*].node
          name: Node
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egressIPs:
                  items:
                    type: string
                  type: array
                namespaceSelector:
                  properties:
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podSelector:
                  properties:
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              required:
                - egressIPs
                - namespaceSelector
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: egressqoses.k8s.ovn.org
spec:
  group: k8s.ovn.org
  names:
    kind: EgressQoS
    plural: egressqoses
    shortNames: []
    singular: egressqos
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                egress:
                  items:
                    properties:
                      dscp:
                        maximum: 63
                        minimum: 0
                        type: integer
                      dstCIDR:
                        type: string
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                      - dscp
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ips.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IP
    plural: ips
    shortNames: []
    singular: ip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.v4IpAddress
          name: V4IP
          type: string
        - jsonPath: .spec.v6IpAddress
          name: V6IP
          type: string
        - jsonPath: .spec.macAddress
          name: MAC
          type: string
        - jsonPath: .spec.nodeName
          name: Node
          type: string
        - jsonPath: .spec.subnet
          name: Subnet
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                bgp:
                  type: string
                ipAddress:
                  type: string
                macAddress:
                  type: string
                namespace:
                  type: string
                nodeName:
                  type: string
                podName:
                  type: string
                podType:
                  type: string
                record:
                  additionalProperties:
                    type: string
                  type: object
                subnet:
                  type: string
                v4IpAddress:
                  type: string
                v4WayOut:
                  type: string
                v6IpAddress:
                  type: string
                v6WayOut:
                  type: string
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IPPool
    plural: ippools
    shortNames: []
    singular: ippool
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.subnet
          name: Subnet
          type: string
        - jsonPath: .spec.ips
          name: IPs
          type: string
        - jsonPath: .status.v4UsingIPs
          name: V4Used
          type: number
        - jsonPath: .status.v4AvailableIPs
          name: V4Available
          type: number
        - jsonPath: .status.v6UsingIPs
          name: V6Used
          type: number
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                enableAddressSet:
                  type: boolean
                ips:
                  items:
                    type: string
                  type: array
                namespaces:
                  items:
                    type: string
                  type: array
                subnet:
                  type: string
              required:
                - subnet
                - ips
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iptables-dnat-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IptablesDnatRule
    plural: iptables-dnat-rules
    shortNames:
      - dnat
    singular: iptablesdnatrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.natGwDp
          name: NatGwDp
          type: string
        - jsonPath: .status.v4ip
          name: V4IP
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                eip:
                  type: string
                externalPort:
                  type: string
                internalIp:
                  type: string
                internalPort:
                  type: string
                protocol:
                  type: string
                type:
                  enum:
                    - exclusive
                    - share
                    - ""
                  type: string
              required:
                - eip
                - internalIp
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iptables-eips.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IptablesEIP
    plural: iptables-eips
    shortNames:
      - ieip
    singular: iptableseip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.ip
          name: IP
          type: string
        - jsonPath: .status.nat
          name: Nat
          type: string
        - jsonPath: .spec.natGwDp
          name: NatGwDp
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                externalSubnet:
                  type: string
                macAddress:
                  type: string
                natGwDp:
                  type: string
                qosPolicy:
                  type: string
                v4ip:
                  type: string
                v6ip:
                  type: string
              required:
                - natGwDp
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iptables-fip-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IptablesFIPRule
    plural: iptables-fip-rules
    shortNames:
      - fip
    singular: iptablesfiprule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.natGwDp
          name: NatGwDp
          type: string
        - jsonPath: .status.v4ip
          name: V4IP
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                eip:
                  type: string
                internalIp:
                  type: string
              required:
                - eip
                - internalIp
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: iptables-snat-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: IptablesSnatRule
    plural: iptables-snat-rules
    shortNames:
      - snat
    singular: iptablessnatrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.natGwDp
          name: NatGwDp
          type: string
        - jsonPath: .status.v4ip
          name: V4IP
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                eip:
                  type: string
                internalCIDR:
                  type: string
              required:
                - eip
                - internalCIDR
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loadbalancerpools.kiln.internal
spec:
  group: kiln.internal
  names:
    kind: LoadBalancerPool
    plural: loadbalancerpools
    shortNames:
      - lbpool
    singular: loadbalancerpool
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.addresses
          name: Addresses
          type: string
        - jsonPath: .spec.announce
          name: Announce
          type: string
        - jsonPath: .status.v4Used
          name: V4Used
          type: number
        - jsonPath: .status.v4Free
          name: V4Free
          type: number
        - jsonPath: .status.v6Used
          name: V6Used
          type: number
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                addresses:
                  items:
                    type: string
                  type: array
                announce:
                  enum:
                    - Layer2
                    - BGP
                  type: string
                autoAssign:
                  type: boolean
                namespaces:
                  items:
                    type: string
                  type: array
                nodeSelector:
                  properties:
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              required:
                - addresses
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.kiln.internal
spec:
  group: kiln.internal
  names:
    kind: Machine
    plural: machines
    shortNames: []
    singular: machine
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.nodeName
          name: Node
          type: string
        - jsonPath: .status.address
          name: Address
          type: string
        - jsonPath: .status.mac
          name: MAC
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                addresses:
                  items:
                    type: string
                  type: array
                interfaceID:
                  type: string
                macAddress:
                  type: string
                migratingTo:
                  type: string
                nodeName:
                  type: string
                securityGroups:
                  items:
                    type: string
                  type: array
                subnet:
                  type: string
              required:
                - nodeName
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovn-dnat-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: OvnDnatRule
    plural: ovn-dnat-rules
    shortNames:
      - odnat
    singular: ovndnatrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.vpc
          name: Vpc
          type: string
        - jsonPath: .status.v4Eip
          name: V4Eip
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                externalPort:
                  type: string
                internalPort:
                  type: string
                ipName:
                  type: string
                ipType:
                  type: string
                ovnEip:
                  type: string
                protocol:
                  type: string
                v4Ip:
                  type: string
                v6Ip:
                  type: string
                vpc:
                  type: string
              required:
                - ovnEip
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovn-eips.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: OvnEip
    plural: ovn-eips
    shortNames:
      - oeip
    singular: ovneip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.v4Ip
          name: V4IP
          type: string
        - jsonPath: .status.v6Ip
          name: V6IP
          type: string
        - jsonPath: .status.nat
          name: Nat
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                externalSubnet:
                  type: string
                macAddress:
                  type: string
                type:
                  enum:
                    - nat
                    - lrp
                    - lsp
                    - ""
                  type: string
                v4Ip:
                  type: string
                v6Ip:
                  type: string
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovn-fips.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: OvnFip
    plural: ovn-fips
    shortNames:
      - ofip
    singular: ovnfip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.vpc
          name: Vpc
          type: string
        - jsonPath: .status.v4Eip
          name: V4Eip
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                ipName:
                  type: string
                ipType:
                  type: string
                ovnEip:
                  type: string
                type:
                  enum:
                    - distributed
                    - centralized
                    - ""
                  type: string
                v4Ip:
                  type: string
                v6Ip:
                  type: string
                vpc:
                  type: string
              required:
                - ovnEip
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovn-snat-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: OvnSnatRule
    plural: ovn-snat-rules
    shortNames:
      - osnat
    singular: ovnsnatrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.vpc
          name: Vpc
          type: string
        - jsonPath: .status.v4Eip
          name: V4Eip
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                ipName:
                  type: string
                ovnEip:
                  type: string
                v4IpCidr:
                  type: string
                v6IpCidr:
                  type: string
                vpc:
                  type: string
                vpcSubnet:
                  type: string
              required:
                - ovnEip
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provider-networks.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: ProviderNetwork
    plural: provider-networks
    shortNames: []
    singular: providernetwork
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.defaultInterface
          name: Interface
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                autoCreateVlanSubinterfaces:
                  type: boolean
                customInterfaces:
                  items:
                    properties:
                      interface:
                        type: string
                      nodes:
                        items:
                          type: string
                        type: array
                    required:
                      - interface
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                defaultInterface:
                  type: string
                exchangeLinkName:
                  type: boolean
                excludeNodes:
                  items:
                    type: string
                  type: array
                nodeSelector:
                  properties:
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                preserveVlanInterfaces:
                  type: boolean
                vlanInterfaces:
                  items:
                    type: string
                  type: array
              required:
                - defaultInterface
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: qos-policies.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: QoSPolicy
    plural: qos-policies
    shortNames:
      - qos
    singular: qospolicy
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.shared
          name: Shared
          type: boolean
        - jsonPath: .spec.bindingType
          name: BindingType
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                bandwidthLimitRules:
                  items:
                    properties:
                      burstMax:
                        type: string
                      direction:
                        enum:
                          - ingress
                          - egress
                        type: string
                      interface:
                        type: string
                      matchType:
                        enum:
                          - ip
                          - ""
                        type: string
                      matchValue:
                        type: string
                      name:
                        type: string
                      priority:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      rateMax:
                        type: string
                    required:
                      - name
                      - direction
                      - rateMax
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                bindingType:
                  enum:
                    - EIP
                    - NATGW
                  type: string
                shared:
                  type: boolean
              required:
                - bindingType
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: router-lb-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: RouterLBRule
    plural: router-lb-rules
    shortNames:
      - rlr
    singular: routerlbrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.vpc
          name: Vpc
          type: string
        - jsonPath: .status.address
          name: Address
          type: string
        - jsonPath: .status.ports
          name: Ports
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                endpoints:
                  items:
                    type: string
                  type: array
                namespace:
                  type: string
                ovnEip:
                  type: string
                ports:
                  items:
                    properties:
                      name:
                        type: string
                      port:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      protocol:
                        type: string
                      targetPort:
                        maximum: 65535
                        minimum: 0
                        type: integer
                    required:
                      - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                selector:
                  items:
                    type: string
                  type: array
                sessionAffinity:
                  enum:
                    - ClientIP
                    - None
                    - ""
                  type: string
                vpc:
                  type: string
              required:
                - ovnEip
                - vpc
                - ports
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: security-groups.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: SecurityGroup
    plural: security-groups
    shortNames:
      - sg
    singular: securitygroup
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                allowSameGroupTraffic:
                  type: boolean
                egressRules:
                  items:
                    properties:
                      ipVersion:
                        enum:
                          - ipv4
                          - ipv6
                        type: string
                      localAddress:
                        type: string
                      policy:
                        type: string
                      portRangeMax:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      portRangeMin:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      priority:
                        maximum: 16384
                        minimum: 1
                        type: integer
                      protocol:
                        type: string
                      remoteAddress:
                        type: string
                      remoteSecurityGroup:
                        type: string
                      remoteType:
                        enum:
                          - address
                          - securityGroup
                        type: string
                      sourcePortRangeMax:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      sourcePortRangeMin:
                        maximum: 65535
                        minimum: 0
                        type: integer
                    required:
                      - ipVersion
                      - priority
                      - remoteType
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                ingressRules:
                  items:
                    properties:
                      ipVersion:
                        enum:
                          - ipv4
                          - ipv6
                        type: string
                      localAddress:
                        type: string
                      policy:
                        type: string
                      portRangeMax:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      portRangeMin:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      priority:
                        maximum: 16384
                        minimum: 1
                        type: integer
                      protocol:
                        type: string
                      remoteAddress:
                        type: string
                      remoteSecurityGroup:
                        type: string
                      remoteType:
                        enum:
                          - address
                          - securityGroup
                        type: string
                      sourcePortRangeMax:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      sourcePortRangeMin:
                        maximum: 65535
                        minimum: 0
                        type: integer
                    required:
                      - ipVersion
                      - priority
                      - remoteType
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                namespaces:
                  items:
                    type: string
                  type: array
                tier:
                  maximum: 1
                  minimum: 0
                  type: integer
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subnets.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: Subnet
    plural: subnets
    shortNames: []
    singular: subnet
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.inForce.vpc
          name: Vpc
          type: string
        - jsonPath: .spec.cidrBlock
          name: CIDR
          type: string
        - jsonPath: .spec.private
          name: Private
          type: boolean
        - jsonPath: .spec.natOutgoing
          name: NAT
          type: boolean
        - jsonPath: .status.activateGateway
          name: Gateway
          type: string
        - jsonPath: .status.v4usingIPs
          name: V4Used
          type: number
        - jsonPath: .status.v4availableIPs
          name: V4Available
          type: number
        - jsonPath: .status.v6usingIPs
          name: V6Used
          type: number
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                acls:
                  items:
                    properties:
                      action:
                        enum:
                          - allow
                          - allow-related
                          - allow-stateless
                          - drop
                          - reject
                          - pass
                        type: string
                      direction:
                        enum:
                          - from-lport
                          - to-lport
                        type: string
                      match:
                        type: string
                      priority:
                        maximum: 32767
                        minimum: 0
                        type: integer
                    required:
                      - direction
                      - match
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                allowEWTraffic:
                  type: boolean
                allowSubnets:
                  items:
                    type: string
                  type: array
                cidrBlock:
                  type: string
                default:
                  type: boolean
                dhcpV4Options:
                  type: string
                dhcpV6Options:
                  type: string
                disableGatewayCheck:
                  type: boolean
                disableInterConnection:
                  type: boolean
                enableDHCP:
                  type: boolean
                enableEcmp:
                  type: boolean
                enableExternalLBAddress:
                  type: boolean
                enableIPv6RA:
                  type: boolean
                enableLb:
                  type: boolean
                enableMulticastSnoop:
                  type: boolean
                excludeIps:
                  items:
                    type: string
                  type: array
                externalEgressGateway:
                  type: string
                gateway:
                  type: string
                gatewayNode:
                  type: string
                gatewayNodeSelectors:
                  items:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                            - key
                            - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                gatewayType:
                  enum:
                    - distributed
                    - centralized
                    - ""
                  type: string
                ipv6RAConfigs:
                  type: string
                logicalGateway:
                  type: boolean
                mtu:
                  maximum: 65535
                  minimum: 0
                  type: integer
                namespaceSelectors:
                  items:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                            - key
                            - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                namespaces:
                  items:
                    type: string
                  type: array
                natOutgoing:
                  type: boolean
                natOutgoingPolicyRules:
                  items:
                    properties:
                      action:
                        type: string
                      match:
                        properties:
                          dstIPs:
                            type: string
                          srcIPs:
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                      - match
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                nodeNetwork:
                  type: string
                policyRoutingPriority:
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                policyRoutingTableID:
                  maximum: 4294967295
                  minimum: 0
                  type: integer
                private:
                  type: boolean
                protocol:
                  type: string
                provider:
                  type: string
                routeTable:
                  type: string
                u2oFeatures:
                  properties: {}
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                u2oInterconnection:
                  type: boolean
                u2oInterconnectionIP:
                  type: string
                vips:
                  items:
                    type: string
                  type: array
                vlan:
                  type: string
                vpc:
                  type: string
              required:
                - cidrBlock
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: switch-lb-rules.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: SwitchLBRule
    plural: switch-lb-rules
    shortNames:
      - slr
    singular: switchlbrule
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.vpc
          name: Vpc
          type: string
        - jsonPath: .status.address
          name: Address
          type: string
        - jsonPath: .status.ports
          name: Ports
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                endpoints:
                  items:
                    type: string
                  type: array
                namespace:
                  type: string
                ports:
                  items:
                    properties:
                      name:
                        type: string
                      port:
                        maximum: 65535
                        minimum: 0
                        type: integer
                      protocol:
                        type: string
                      targetPort:
                        maximum: 65535
                        minimum: 0
                        type: integer
                    required:
                      - port
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                selector:
                  items:
                    type: string
                  type: array
                sessionAffinity:
                  enum:
                    - ClientIP
                    - None
                    - ""
                  type: string
                vip:
                  type: string
              required:
                - vip
                - ports
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tunnelencryptions.kiln.internal
spec:
  group: kiln.internal
  names:
    kind: TunnelEncryption
    plural: tunnelencryptions
    shortNames: []
    singular: tunnelencryption
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.enabled
          name: Enabled
          type: boolean
        - jsonPath: .status.encrypting
          name: Encrypting
          type: integer
        - jsonPath: .status.nodes
          name: Nodes
          type: integer
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                enabled:
                  type: boolean
                keyGeneration:
                  maximum: 65535
                  minimum: 0
                  type: integer
              required:
                - enabled
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vips.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: Vip
    plural: vips
    shortNames: []
    singular: vip
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.v4ip
          name: V4IP
          type: string
        - jsonPath: .status.v6ip
          name: V6IP
          type: string
        - jsonPath: .spec.subnet
          name: Subnet
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                macAddress:
                  type: string
                namespace:
                  type: string
                selector:
                  items:
                    type: string
                  type: array
                subnet:
                  type: string
                type:
                  enum:
                    - switch_lb_vip
                    - kube_host_vm_vip
                    - ""
                  type: string
                v4ip:
                  type: string
                v6ip:
                  type: string
              required:
                - subnet
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vlans.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: Vlan
    plural: vlans
    shortNames: []
    singular: vlan
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.id
          name: ID
          type: integer
        - jsonPath: .spec.provider
          name: Provider
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                id:
                  maximum: 4095
                  minimum: 0
                  type: integer
                provider:
                  type: string
                providerInterfaceName:
                  type: string
                vlanId:
                  maximum: 4095
                  minimum: 0
                  type: integer
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vpcs.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: Vpc
    plural: vpcs
    shortNames: []
    singular: vpc
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.subnets
          name: Subnets
          type: string
        - jsonPath: .status.defaultLogicalSwitch
          name: DefaultSubnet
          type: string
        - jsonPath: .status.vpcPeerings
          name: Peers
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                defaultSubnet:
                  type: string
                enableBfd:
                  type: boolean
                enableExternal:
                  type: boolean
                extraExternalSubnets:
                  items:
                    type: string
                  type: array
                namespaces:
                  items:
                    type: string
                  type: array
                policyRoutes:
                  items:
                    properties:
                      action:
                        enum:
                          - allow
                          - drop
                          - reroute
                        type: string
                      match:
                        type: string
                      nextHopIP:
                        type: string
                      priority:
                        maximum: 32767
                        minimum: 0
                        type: integer
                    required:
                      - match
                      - action
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                staticRoutes:
                  items:
                    properties:
                      bfdId:
                        type: string
                      cidr:
                        type: string
                      nextHopIP:
                        type: string
                      policy:
                        enum:
                          - policyDst
                          - policySrc
                          - ""
                        type: string
                      routeTable:
                        type: string
                    required:
                      - cidr
                      - nextHopIP
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                vpcPeerings:
                  items:
                    properties:
                      localConnectIP:
                        type: string
                      remoteVpc:
                        type: string
                    required:
                      - remoteVpc
                      - localConnectIP
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vpc-dnses.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: VpcDns
    plural: vpc-dnses
    shortNames:
      - vpc-dns
    singular: vpcdns
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.active
          name: Active
          type: boolean
        - jsonPath: .spec.vpc
          name: Vpc
          type: string
        - jsonPath: .status.address
          name: Address
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                vpc:
                  type: string
              required:
                - vpc
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vpc-egress-gateways.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: VpcEgressGateway
    plural: vpc-egress-gateways
    shortNames:
      - veg
    singular: vpcegressgateway
  scope: Namespaced
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.vpc
          name: Vpc
          type: string
        - jsonPath: .status.externalIPs
          name: Addresses
          type: string
        - jsonPath: .status.workload.nodes
          name: Nodes
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                bandwidth:
                  properties:
                    egress:
                      maximum: 4294967
                      minimum: 0
                      type: integer
                    ingress:
                      maximum: 4294967
                      minimum: 0
                      type: integer
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                bgpConf:
                  type: string
                externalIPPool:
                  type: string
                externalIPs:
                  items:
                    type: string
                  type: array
                externalSubnet:
                  type: string
                internalIPPool:
                  type: string
                internalIPs:
                  items:
                    type: string
                  type: array
                internalSubnet:
                  type: string
                nodeSelector:
                  items:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                            - key
                            - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchFields:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                            - key
                            - operator
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                policies:
                  items:
                    properties:
                      ipBlocks:
                        items:
                          type: string
                        type: array
                      snat:
                        type: boolean
                      subnets:
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                replicas:
                  maximum: 10
                  minimum: 0
                  type: integer
                selectors:
                  items:
                    properties:
                      namespaceSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      podSelector:
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                trafficPolicy:
                  enum:
                    - Cluster
                    - Local
                    - ""
                  type: string
                vpc:
                  type: string
              required:
                - externalSubnet
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: vpc-nat-gateways.kubeovn.io
spec:
  group: kubeovn.io
  names:
    kind: VpcNatGateway
    plural: vpc-nat-gateways
    shortNames:
      - vpc-nat-gw
    singular: vpcnatgateway
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .spec.vpc
          name: Vpc
          type: string
        - jsonPath: .spec.subnet
          name: Subnet
          type: string
        - jsonPath: .status.lanIp
          name: LanIP
          type: string
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.conditions[?(@.status=="False")].reason
          name: Trouble
          type: string
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
      name: v1
      schema:
        openAPIV3Schema:
          properties:
            spec:
              properties:
                bgpSpeaker:
                  properties:
                    asn:
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    enableGracefulRestart:
                      type: boolean
                    enabled:
                      type: boolean
                    extraArgs:
                      items:
                        type: string
                      type: array
                    holdTime:
                      type: string
                    neighbors:
                      items:
                        type: string
                      type: array
                    password:
                      type: string
                    remoteAsn:
                      maximum: 4294967295
                      minimum: 0
                      type: integer
                    routerId:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                externalSubnets:
                  items:
                    type: string
                  type: array
                internalCIDRs:
                  items:
                    type: string
                  type: array
                internalSubnets:
                  items:
                    type: string
                  type: array
                lanIp:
                  type: string
                qosPolicy:
                  type: string
                routes:
                  items:
                    properties:
                      cidr:
                        type: string
                      nextHopIP:
                        type: string
                    required:
                      - cidr
                      - nextHopIP
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  type: array
                selector:
                  items:
                    type: string
                  type: array
                subnet:
                  type: string
                vpc:
                  type: string
              required:
                - vpc
                - subnet
              type: object
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
          type: object
          x-kubernetes-preserve-unknown-fields: true
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kiln-allocations
spec:
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - pods
  validations:
    - expression: |-
        [variables.before, variables.after].all(notes, notes.all(key, !key.endsWith('.kubernetes.io/allocated') ||
          ['allocated', 'logical_switch', 'ip_address', 'mac_address', 'cidr', 'gateway'].all(part, [key.substring(0, key.size() - 9) + part].all(k,
            k in variables.before ? k in variables.after && variables.after[k] == variables.before[k] : !(k in variables.after))))) ||
        authorizer.group('').resource('nodes').check('patch').allowed()
      message: the annotation allocated, and with it a Pod's Subnet and addresses, are for kiln to write
    - expression: oldObject == null || !('v1.multus-cni.io/default-network' in variables.before) || 'v1.multus-cni.io/default-network' in variables.after
      message: the annotation v1.multus-cni.io/default-network stays for as long as the Pod does
  variables:
    - expression: 'oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}'
      name: before
    - expression: 'object != null && has(object.metadata.annotations) ? object.metadata.annotations : {}'
      name: after
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kiln-allocations
spec:
  policyName: kiln-allocations
  validationActions:
    - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kiln-staging
spec:
  matchConstraints:
    resourceRules:
      - apiGroups:
          - networking.k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - networkpolicies
      - apiGroups:
          - policy.networking.k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - adminnetworkpolicies
      - apiGroups:
          - policy.networking.k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - baselineadminnetworkpolicies
      - apiGroups:
          - policy.networking.k8s.io
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - clusternetworkpolicies
      - apiGroups:
          - k8s.ovn.org
        apiVersions:
          - '*'
        operations:
          - UPDATE
        resources:
          - egressfirewalls
  validations:
    - expression: '!(has(object.metadata.annotations) && ''kiln/mode'' in object.metadata.annotations && object.metadata.annotations[''kiln/mode''] == ''staged'') || (has(oldObject.metadata.annotations) && ''kiln/mode'' in oldObject.metadata.annotations && oldObject.metadata.annotations[''kiln/mode''] == ''staged'')'
      message: 'the policy is in force, and kiln/mode: staged never lifts one: stage a copy under another name, or delete the policy first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kiln-staging
spec:
  policyName: kiln-staging
  validationActions:
    - Deny
