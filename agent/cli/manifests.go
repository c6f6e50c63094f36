package cli

import (
	"github.com/spf13/cobra"

	"kiln/agent/objects/kubernetes"
)

func manifestsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "manifests", Short: "Print what a Kubernetes cluster needs, for `kubectl apply -f -`", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return kubernetes.WriteManifests(cmd.OutOrStdout()) },
	}
}
