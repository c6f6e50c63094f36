package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
)

// ReadAll returns the objects as a controller would see them now. A kind whose definition is not installed has none.
func (c *Client) ReadAll(ctx context.Context) (*embedded.Mirror, error) {
	s := &Store{
		Config: Config{Log: slog.New(slog.DiscardHandler)}, client: c.REST, kinds: objects.Kinds(), mirror: embedded.NewMirror(),
		static:   staticPods{lists: map[string]string{}, pods: map[objects.Key]*staticPod{}},
		versions: map[objects.Key]uint64{}, followed: map[objects.Kind]uint64{}, served: map[objects.Kind]string{},
		standings: map[objects.Kind]standing{},
	}
	err := inParallel(len(s.kinds), func(i int) error {
		l, err := s.list(ctx, s.kinds[i])
		if errors.Is(err, errNotInstalled) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("list the %s: %w", s.kinds[i].Resource().Plural, err)
		}
		s.takeListing(s.kinds[i], l)
		return nil
	})
	return s.mirror, err
}

// DefinitionSpec returns the spec of kiln's CustomResourceDefinition of a kind.
func DefinitionSpec(kind objects.Kind) any { return definitionOf(kind.Resource())["spec"] }
