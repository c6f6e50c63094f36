package kubernetes

import (
	"fmt"

	"kiln/agent/objects"
)

// allocationPolicy keeps tenants from writing a Pod's allocation. The Pod's own controller
// undoes such an edit, but until it has, other zones would take the Pod for another.
//
// Every role that writes those annotations may patch Nodes too, and no tenant may.
func allocationPolicy() []members {
	const version, name = "admissionregistration.k8s.io/v1", "kiln-allocations"
	annotationsOf := func(object string) string {
		return object + " != null && has(" + object + ".metadata.annotations) ? " + object + ".metadata.annotations : {}"
	}
	// A further interface has the same annotations, under its provider's name.
	const isUnchanged = `[variables.before, variables.after].all(notes, notes.all(key, !key.endsWith('.kubernetes.io/allocated') ||
  ['allocated', 'logical_switch', 'ip_address', 'mac_address', 'cidr', 'gateway'].all(part, [key.substring(0, key.size() - 9) + part].all(k,
    k in variables.before ? k in variables.after && variables.after[k] == variables.before[k] : !(k in variables.after)))))`
	return []members{
		{"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": members{"name": name}, "spec": members{
			"matchConstraints": members{"resourceRules": []members{{
				"apiGroups": []string{""}, "apiVersions": []string{"v1"}, "resources": []string{"pods"},
				"operations": []string{"CREATE", "UPDATE"},
			}}},
			"variables": []members{
				{"name": "before", "expression": annotationsOf("oldObject")},
				{"name": "after", "expression": annotationsOf("object")},
			},
			"validations": []members{{
				"expression": isUnchanged + " ||\nauthorizer.group('').resource('nodes').check('patch').allowed()",
				"message":    "the annotation allocated, and with it a Pod's Subnet and addresses, are for kiln to write",
			}, {
				// It tells kiln that a chained plugin has not seen the interface, so that kiln keeps enforcing policies there.
				"expression": "oldObject == null || !('v1.multus-cni.io/default-network' in variables.before) || " +
					"'v1.multus-cni.io/default-network' in variables.after",
				"message": "the annotation v1.multus-cni.io/default-network stays for as long as the Pod does",
			}},
		}},
		{"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": members{"name": name}, "spec": members{
			"policyName": name, "validationActions": []string{"Deny"},
		}},
	}
}

// stagingPolicy refuses to stage a policy that is in force. So whoever sees the annotation, however late, may follow it.
func stagingPolicy() []members {
	const version, name = "admissionregistration.k8s.io/v1", "kiln-staging"
	var rules []members
	for _, kind := range objects.StageableKinds {
		r := kind.Resource()
		rules = append(rules, members{
			"apiGroups": []string{r.Group}, "apiVersions": []string{"*"}, "resources": []string{r.Plural}, "operations": []string{"UPDATE"},
		})
	}
	isStaged := func(object string) string {
		const format = "(has(%[1]s) && '%[2]s' in %[1]s && %[1]s['%[2]s'] == '%[3]s')"
		return fmt.Sprintf(format, object+".metadata.annotations", objects.AnnotationMode, objects.ModeStaged)
	}
	return []members{
		{"apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": members{"name": name}, "spec": members{
			"matchConstraints": members{"resourceRules": rules},
			"validations": []members{{
				"expression": "!" + isStaged("object") + " || " + isStaged("oldObject"), "message": objects.ErrWouldLift.Error(),
			}},
		}},
		{"apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": members{"name": name}, "spec": members{
			"policyName": name, "validationActions": []string{"Deny"},
		}},
	}
}
