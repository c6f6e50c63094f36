// Package remote runs commands for a user who reaches only the API server of Kubernetes.
//
//	client ──1 Ticket──▶ API server ◀──3 reads the Ticket──┐
//	       ──2 Request─▶ its proxy for a Service ──▶ a central Pod ──4──▶ a node Pod, which reads the Ticket too
//
// The proxy removes the user's credentials, and no Pod can tell it from any other caller. So a request proves its right in another
// way: the client first writes the request's digest into the Ticket that is named after the command. RBAC decides who may write a
// Ticket of that name in that namespace, and nothing else has to be in force for a refusal. A Ticket is good for that one request,
// once, and for a minute from the time at which the API server says it was made.
//
// Users with the same right share one Ticket, so they cannot fill the API server's store. A client whose digest was overwritten
// tries again.
//
// The proxy verifies no certificate. The request therefore holds a public key, which the digest covers, and the answer is sealed to it.
package remote
