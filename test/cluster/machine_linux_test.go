package cluster_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"lifeboat.dev/lifeboat/test/cluster"
)

// dial waits for long only if it expects an answer.
func dial(t *testing.T, machine *cluster.Machine, want cluster.PortState) net.Conn {
	t.Helper()
	dialer := net.Dialer{Timeout: time.Minute, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 2}}
	if want == cluster.Dropping {
		dialer.Timeout = 300 * time.Millisecond
	}
	connection, err := dialer.DialContext(t.Context(), "tcp", machine.Endpoint.String())
	var got cluster.PortState
	switch {
	case err == nil:
		got = cluster.Accepting
		t.Cleanup(func() { _ = connection.Close() })
		must(t, connection.SetDeadline(time.Now().Add(time.Minute)))
	case errors.Is(err, syscall.ECONNREFUSED):
		got = cluster.Refusing
	case os.IsTimeout(err):
		got = cluster.Dropping
	default:
		t.Fatal(err)
	}
	if got != want {
		t.Fatalf("the port's state is %d (%v), want %d", got, err, want)
	}
	return connection
}

func waitTraffic(t *testing.T, machine *cluster.Machine, want cluster.Traffic) {
	t.Helper()
	must(t, cluster.Eventually(t.Context(), "the machine's traffic", func(context.Context) (bool, error) { return machine.Traffic() == want, nil }))
}

func TestAMachineAcceptsRefusesOrDropsAsItsNodeFails(t *testing.T) {
	t.Parallel()
	node := newScene(t, "machine").first
	for _, step := range []struct {
		name string
		do   func()
		want cluster.PortState
	}{
		{"Ready=False", node.ReportNotReady, cluster.Accepting},
		{"off", node.Kill, cluster.Dropping},
		{"on, with no kubelet", node.Stop, cluster.Refusing},
		{"behind a firewall, with no kubelet", func() { node.SetFirewall(true) }, cluster.Dropping},
		{"behind a firewall", node.Revive, cluster.Dropping},
		{"healthy", func() { node.SetFirewall(false) }, cluster.Accepting},
		{"after a pause", func() { node.Pause(time.Millisecond) }, cluster.Accepting},
		{"cut off", node.CutOff, cluster.Dropping},
	} {
		step.do()
		t.Run(step.name, func(t *testing.T) { dial(t, node.Machine, step.want) })
	}

	outages := node.Machine.Outages()
	if len(outages) != 4 || outages[2].To.Sub(outages[2].From) < time.Millisecond || !outages[3].To.IsZero() {
		t.Errorf("the outages are %v, want the death, the firewall, the pause and a cut-off that lasts", outages)
	}
}

func TestAnIdleConnectionTimesOutOnADeadMachineAndEndsWithAKubelet(t *testing.T) {
	t.Parallel()
	s := newScene(t, "idle")
	toDead, toStopped := dial(t, s.first.Machine, cluster.Accepting), dial(t, s.second.Machine, cluster.Accepting)
	waitTraffic(t, s.first.Machine, cluster.Traffic{Open: 1})
	waitTraffic(t, s.second.Machine, cluster.Traffic{Open: 1})

	s.first.Kill()
	if _, err := toDead.Read(make([]byte, 1)); !errors.Is(err, syscall.ETIMEDOUT) {
		t.Errorf("the connection to the dead machine ended with %v, want unanswered keepalives", err)
	}
	// This one has been idle for as long.
	s.second.Stop()
	if _, err := toStopped.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the connection to the stopped kubelet ended with %v, want it closed", err)
	}
}

func TestAMachineCountsWhatItIsSent(t *testing.T) {
	t.Parallel()
	machine, err := shared.NewMachine()
	must(t, err)
	connection := dial(t, machine, cluster.Accepting)

	_, err = connection.Write([]byte("hello"))
	must(t, errors.Join(err, connection.Close()))

	waitTraffic(t, machine, cluster.Traffic{Ended: 1, Bytes: 5})
}
