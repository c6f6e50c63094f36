package ui

import (
	"crypto/rand"
	"crypto/subtle"
	"slices"
	"sync"
)

// mostSessions is the number of browsers. One more ends the oldest session.
const mostSessions = 16

// sessions exchanges a token, once, for a secret that lasts as long as the server. The token may so stay in a terminal or
// a browser's history. The page sends the secret in a header: a cookie would also go to every other port of 127.0.0.1.
type sessions struct {
	mutex sync.Mutex
	// token is empty once it is used.
	token   string
	secrets []string
}

func (s *sessions) newToken() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.token = rand.Text()
	return s.token
}

func (s *sessions) open(token string) (secret string, isValid bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.token == "" || !isSame(s.token, token) {
		return "", false
	}
	s.token = ""
	if len(s.secrets) == mostSessions {
		s.secrets = slices.Delete(s.secrets, 0, 1)
	}
	secret = rand.Text()
	s.secrets = append(s.secrets, secret)
	return secret, true
}

func (s *sessions) has(secret string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.ContainsFunc(s.secrets, func(known string) bool { return isSame(known, secret) })
}

func isSame(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
