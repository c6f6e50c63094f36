// Package inpod runs kiln in the Pods of its chart, and does there what an operator does on bare metal.
//
// The Pods share one ConfigMap, the record. It has the authority's certificate, the API servers, the networks,
// and which Raft cluster is the true one, with its members. Only central Pods and managers write it, each time on
// condition of the version that they read. So of several Pods that would found a cluster, one does.
//
// A central Pod's database is on its Node's disk, and its member is named after that Node. It signs its own
// certificate with the key in a Secret. A node Pod asks by a CertificateSigningRequest, in which the API server
// names the Node of its token. That certificate is good only while this very Node exists.
//
// A Pod keeps the last record beside its data, so it starts again while the API server is down.
package inpod
