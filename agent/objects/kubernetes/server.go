package kubernetes

import (
	"cmp"
	"net"
)

// Server returns the API server's HOST:PORT.
func (s *Store) Server() string {
	address := s.client.Get().URL()
	usual := "443"
	if address.Scheme == "http" {
		usual = "80"
	}
	return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usual))
}
