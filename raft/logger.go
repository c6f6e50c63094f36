package raft

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatPause is how often the library may say one thing. It complains of a
// member that is down several times a second.
const repeatPause = 30 * time.Second

func libraryLogger(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&logSink{log: log, said: map[string]time.Time{}})
	return logger
}

type logSink struct {
	log *slog.Logger
	mu  sync.Mutex
	// said has a key for each of the library's fixed messages.
	said map[string]time.Time
}

func (s *logSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	severity := slog.LevelDebug
	if level >= hclog.Error && s.isDue(message) {
		severity = slog.LevelWarn
	}
	if !s.log.Enabled(context.Background(), severity) {
		return
	}
	words := make([]any, len(args))
	for i, arg := range args {
		words[i] = fmt.Sprint(arg)
	}
	s.log.Log(context.Background(), severity, "raft: "+message, words...)
}

func (s *logSink) isDue(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.said[message]) < repeatPause {
		return false
	}
	s.said[message] = time.Now()
	return true
}
