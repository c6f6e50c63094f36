package report

import (
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// firstInterfaceRequests are the annotations that a Pod's author would count on.
var firstInterfaceRequests = []string{
	objects.AnnotationSecurityGroups, objects.AnnotationSubnet, objects.AnnotationIPAddress, objects.AnnotationIPPool,
	objects.AnnotationFloating, objects.AnnotationSource,
}

// declareUnserved reports the further interfaces of the Pods whose first is another plugin's. Any other such Pod is left untouched.
func (er *endpointReports) declareUnserved() {
	derive.Each(er.endpoints.Unserved, "status of a Pod of another plugin", func(r *derive.Run, key objects.Key, _ struct{}) {
		if er.site.MayPatch(key) {
			e := er.endpoints.Present.Must(r, key)
			er.write(r, e, e.Object)
		}
	})
}

// checkUnserved finds what a Pod asks in vain.
func checkUnserved(pod *objects.Pod) (conditions []objects.Condition) {
	for _, key := range firstInterfaceRequests {
		if pod.Annotations[key] != "" {
			const format = "%s is NOT IN FORCE, as the Pod's first interface is another plugin's"
			return append(conditions, status.Refuse(objects.ReasonNotEnforced, format, key).Condition(objects.ConditionValidated))
		}
	}
	return nil
}
