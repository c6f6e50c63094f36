package cni

import (
	"cmp"
	"errors"
	json "github.com/go-json-experiment/json/v1"
	"io/fs"
	"os"
	"syscall"

	"github.com/containernetworking/cni/pkg/skel"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/containernetworking/cni/pkg/version"
)

const defaultSocket = "/run/kiln/kiln.sock"

// Main runs the plugin on the process's environment and standard streams, and
// returns its exit status.
func Main() int {
	p := new(plugin)
	on := func(command Command) func(*skel.CmdArgs) error {
		return func(args *skel.CmdArgs) error { return p.run(command, args) }
	}
	failure := skel.PluginMainFuncsWithError(
		skel.CNIFuncs{Add: on(Add), Del: on(Del), Check: on(Check), Status: on(Status), GC: on(GC)},
		version.PluginSupports("0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"), "kiln")
	if failure == nil {
		return 0
	}
	// The specification wants a version in an error, which the library leaves out.
	_ = json.NewEncoder(os.Stdout).Encode(struct {
		Version string `json:"cniVersion"`
		*types.Error
	}{cmp.Or(p.config.CNIVersion, current.ImplementedSpecVersion), failure})
	return 1
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
}

// isCollected reports whether an attachment ends without a DEL: Kubernetes frees its addresses, and the agent finds that its veth is gone.
// So a Pod can end while kiln's own is away, or is uninstalled.
func (r Request) isCollected() bool { return r.PodUID != "" && r.DeviceID == "" && !r.AddressesOnly }

type plugin struct {
	config types.PluginConf
	own    ownConfig
}

func (p *plugin) run(command Command, args *skel.CmdArgs) error {
	request, err := p.read(command, args)
	if err != nil {
		return err
	}
	var netns *os.File
	if command == Add || command == Check {
		if netns, err = os.Open(args.Netns); err != nil {
			return types.NewError(types.ErrInvalidEnvironmentVariables, "CNI_NETNS cannot be opened", err.Error())
		}
		defer netns.Close()
	} else if command == Del && request.DeviceID != "" {
		// Without it, the function comes back when the namespace ends.
		netns, _ = os.Open(args.Netns)
		if netns != nil {
			defer netns.Close()
		}
	}
	response, err := call(cmp.Or(p.own.Socket, defaultSocket), request, netns)
	switch {
	case isAbsent(err) && command == Del && request.isCollected():
		return nil
	case err != nil && command == Status:
		return types.NewError(CodeNotAvailable, "the kiln agent is not running", err.Error())
	case err != nil:
		return types.NewError(types.ErrTryAgainLater, "the kiln agent is not running", err.Error())
	case response.Error != nil:
		return response.Error
	case command == Add && request.AddressesOnly:
		result := &current.Result{CNIVersion: current.ImplementedSpecVersion}
		addAddresses(result, response.Link, nil)
		return types.PrintResult(result, p.config.CNIVersion)
	case command == Add:
		result, err := p.resultOf(args, response.Link)
		if err != nil {
			return err
		}
		return types.PrintResult(result, p.config.CNIVersion)
	case command == Check:
		return p.checkResult(response.Link)
	}
	return nil
}
