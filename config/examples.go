package config

import _ "embed" // for the example

// ExampleManifest is a Vpc with two dual-stack Subnets, blue and green.
//
//go:embed examples/manifests/shop.yaml
var ExampleManifest string
