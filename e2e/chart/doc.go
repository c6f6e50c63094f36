// Package chart tests kiln in Pods: its image and its chart, by real Helm, on Nodes with a kubelet and containerd.
package chart
