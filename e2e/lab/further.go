package lab

import "fmt"

// AttachFurther asks, as Multus would, for the interface of a provider that the Pod of the workload's name lists first.
func (h *Host) AttachFurther(w *Workload, namespace, provider string) error {
	_, err := h.add(w, Call{
		Args: "K8S_POD_NAMESPACE=" + namespace + ";K8S_POD_NAME=" + w.Name, Interface: "net1",
		Config: fmt.Sprintf(`"provider": %q,`, provider),
	})
	return err
}
