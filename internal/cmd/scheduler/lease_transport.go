package scheduler

import (
	"context"
	"errors"
	"net"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/utils/clock"
)

// sendOnlyWhileLeading makes the scheduler's client fail once its Lease may be lost.
// The check is made on the connection, as the last thing before bytes leave: a
// pause can catch a hundred bindings anywhere between the rate limiter and there.
func sendOnlyWhileLeading(c *config.CompletedConfig) error {
	if c.LeaderElection == nil {
		return nil
	}
	lock := &trackedLock{Interface: c.LeaderElection.Lock, clock: clock.RealClock{}, validFor: c.LeaderElection.RenewDeadline}
	c.LeaderElection.Lock = lock

	guarded := rest.AddUserAgent(rest.CopyConfig(c.KubeConfig), "scheduler")
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	guarded.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &guardedConn{Conn: conn, check: lock.check}, nil
	}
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

// guardedConn is a connection on which nothing is written unless check allows it.
type guardedConn struct {
	net.Conn
	check func() error
}

func (c *guardedConn) Write(data []byte) (int, error) {
	if err := c.check(); err != nil {
		_ = c.Close()
		return 0, err
	}
	return c.Conn.Write(data)
}
