package scheduler

import (
	"errors"

	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/config"

	"lifeboat.dev/lifeboat/internal/leader"
)

// sendOnlyWhileLeading puts the guard on the client that Setup has made for the scheduler.
func sendOnlyWhileLeading(c *config.CompletedConfig, guard *leader.Guard) error {
	if c.LeaderElection == nil {
		return nil
	}
	c.LeaderElection.Lock = guard.Track(c.LeaderElection.Lock, c.LeaderElection.RenewDeadline)

	guarded := rest.AddUserAgent(rest.CopyConfig(c.KubeConfig), "scheduler")
	guarded.Dial = guard.Dial
	transport, err := rest.TransportFor(guarded)
	if err != nil {
		return err
	}
	// Setup has no option for this. All groups of a clientset share one HTTP client, and nothing has used it yet.
	client, ok := c.Client.CoreV1().RESTClient().(*rest.RESTClient)
	if !ok || client.Client == nil {
		return errors.New("the scheduler's client has no transport to guard")
	}
	client.Client.Transport = transport
	return nil
}
