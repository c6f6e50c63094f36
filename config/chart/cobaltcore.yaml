# Unknown fields are kept, so that kiln can name a misspelt one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovnchassis.ovn.openstack.c5c3.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: ovn.openstack.c5c3.io
  scope: Namespaced
  names: {kind: OVNChassis, plural: ovnchassis, singular: ovnchassis}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Nodes, type: integer, jsonPath: .status.desiredNumberScheduled}
        - {name: Serving, type: integer, jsonPath: .status.numberReady}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              required: [centralRef, nodeSelector]
              properties:
                centralRef:
                  type: object
                  required: [name]
                  properties: {name: {type: string, minLength: 1, maxLength: 253}}
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot be changed}]
                nodeSelector: {type: object, minProperties: 1, additionalProperties: {type: string}}
                gateway:
                  type: object
                  required: [nodeSelector]
                  properties: {nodeSelector: {type: object, minProperties: 1, additionalProperties: {type: string}}}
                bridgeMappings:
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    required: [physicalNetwork, bridge]
                    properties: {physicalNetwork: {type: string}, bridge: {type: string, maxLength: 15}}
                encapType: {type: string, enum: [geneve, vxlan], default: geneve}
                remoteProbeIntervalMs: {type: integer, minimum: 0, maximum: 2147483647, default: 60000}
---
# kiln only reads its status. This one is for clusters without CobaltCore's operator, in which someone else writes that.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ovncentrals.ovn.openstack.c5c3.io
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: ovn.openstack.c5c3.io
  scope: Namespaced
  names: {kind: OVNCentral, plural: ovncentrals, singular: ovncentral}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: chassisassignments.kiln.internal
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: kiln.internal
  scope: Cluster
  names: {kind: ChassisAssignment, plural: chassisassignments, singular: chassisassignment}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: OVNChassis, type: string, jsonPath: .spec.ovnChassis}
        - {name: System-ID, type: string, jsonPath: .status.systemID}
        - {name: Gateway, type: boolean, jsonPath: .status.gateway}
        - {name: Leaving, type: boolean, jsonPath: .spec.leaving}
        - {name: Waits-For, type: string, jsonPath: .status.drainObstacle}
      schema:
        openAPIV3Schema:
          type: object
          description: What kiln's operator asks of the Node of this name, and what that answers.
          properties:
            # The types are strict, as the operator could not read past a report that a host has garbled.
            spec:
              type: object
              properties:
                ovnChassis: {type: string}
                central: {type: object, additionalProperties: {type: string}}
                gateway: {type: boolean}
                leaving: {type: boolean}
                bridgeMappings: {type: array, items: {type: object, additionalProperties: {type: string}}}
                encapType: {type: string}
                remoteProbeIntervalMs: {type: integer, minimum: 0, maximum: 2147483647}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, minimum: 0, maximum: 2147483647}
                systemID: {type: string, maxLength: 253}
                gateway: {type: boolean}
                hasLeft: {type: boolean}
                ovsObstacle: {type: string, maxLength: 2000}
                chassisObstacle: {type: string, maxLength: 2000}
                drainObstacle: {type: string, maxLength: 2000}
