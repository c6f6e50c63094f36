// Package admission says who belongs to the cluster. It admits hosts by tokens, renews
// and voids their certificates, and replaces the authority.
//
// All of that is recorded in the database Kiln, so any central host can decide, and a revision
// keeps two from deciding on the same state. An authority's key is there too, sealed for each
// central host with a key that is derived from that host's own. So neither a chassis nor a backup gives it away.
//
// A central host has an Office, which hosts visit on its Southbound port. Every host has a
// Keeper, which makes its TLS files follow the cluster's Terms, and keeps a copy of those on disk.
//
// A new authority is first pending, until every holder trusts it. It then signs, and the old
// one is retiring until no holder has its certificate. So no handshake fails on the way.
package admission
