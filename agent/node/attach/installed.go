package attach

import (
	"context"
	"errors"
	"time"

	"kiln/ovsdb/vswitch"
)

// awaitInstalled gives up early if the node stays unready, and then with its cause.
func (s *Service) awaitInstalled(ctx context.Context, name string) (attached vswitch.Interface, _ error) {
	for readyAt := time.Now(); ; {
		waiting, cancel := context.WithTimeout(ctx, time.Second)
		err := s.OVS.Wait(waiting, func() bool {
			attached, _ = s.OVS.Interface(name)
			return isInstalled(attached) || attached.Error != ""
		})
		cancel()
		_, unready := s.Host()
		switch {
		case err == nil:
			return attached, nil
		case unready != nil && (ctx.Err() != nil || time.Since(readyAt) > startPatience):
			return attached, unready
		case ctx.Err() != nil && attached.OFPort == 0:
			return attached, errors.New("ovs-vswitchd has not taken the port")
		case ctx.Err() != nil:
			return attached, errors.New("is the northd role running? If so, `kiln status` on this host names the flow that holds " +
				"the port back")
		case unready == nil:
			readyAt = time.Now()
		}
	}
}
