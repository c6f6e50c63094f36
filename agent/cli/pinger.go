package cli

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/spf13/cobra"

	"kiln/agent/pinger"
)

func pingerCommand() *cobra.Command {
	var hosts []string
	var probesDNS bool
	cmd := &cobra.Command{
		Use: "pinger", Short: "Probe the network from a Pod, as the node agent on its host directs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var cfg pinger.Config
			for _, text := range hosts {
				ip, err := netip.ParseAddr(text)
				if err != nil {
					return fmt.Errorf("--host-ips: %w", err)
				}
				cfg.Hosts = append(cfg.Hosts, ip)
			}
			service := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
			cfg.APIServer, _ = netip.ParseAddrPort(service) // the pinger reports that it has none
			if probesDNS {
				cfg.ResolvConf = "/etc/resolv.conf"
			}
			listener, err := net.Listen("tcp", fmt.Sprint(":", pinger.Port))
			if err != nil {
				return err
			}
			return pinger.Run(cmd.Context(), cfg, listener)
		},
	}
	cmd.Flags().StringSliceVar(&hosts, "host-ips", nil, "the `ADDRESSES` of the Pod's Node")
	cmd.Flags().BoolVar(&probesDNS, "dns", true, "probe the cluster's DNS")
	_ = cmd.MarkFlagRequired("host-ips")
	return cmd
}
