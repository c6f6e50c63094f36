package config

import _ "embed" // for the example

// ExampleManifest is a Vpc with two dual-stack Subnets, blue and green.
//
//go:embed examples/manifests/shop.yaml
var ExampleManifest string

// ExampleService is a Service, and a policy that guards its Pods.
//
//go:embed examples/manifests/store.yaml
var ExampleService string
