package owned

import "kiln/agent/objects"

// OuterGroup has the default Vpc's ways in from outside, so that a Pod's own switch translates those too, and its policies see the backend.
// Only the Subnets behind the hosts have it.
const OuterGroup = objects.DefaultVpc + "/outer"

// PublicGroupOf returns the group for a router's load balancers. An external Subnet is mostly in the
// default Vpc too, and must leave the translation to the router.
func PublicGroupOf(vpc string) string {
	if vpc == objects.DefaultVpc {
		return OuterGroup
	}
	return vpc
}
