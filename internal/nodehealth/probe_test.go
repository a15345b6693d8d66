package nodehealth

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// recordingTarget has what a prober has found, with the zero Period for an answer.
type recordingTarget chan Period

func (t recordingTarget) isDue() bool     { return true }
func (t recordingTarget) answered()       { t <- Period{} }
func (t recordingTarget) missed(p Period) { t <- p }

func TestAMachineAnswersByAcceptingOrRefusingAndIsSentNothing(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	endpoints, target := []netip.AddrPort{listener.Addr().(*net.TCPAddr).AddrPort()}, make(recordingTarget, 100)
	awaitAnswer := func() {
		for <-target != (Period{}) { // On a busy machine an attempt may time out.
			continue
		}
	}
	ctx, stop := context.WithCancel(t.Context())
	go newProber(nil).run(ctx, endpoints, target)
	awaitAnswer()
	stop()

	connection, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	if sent, err := io.ReadAll(connection); len(sent) > 0 || err != nil {
		t.Errorf("the probe sent %q, and ended with %v", sent, err)
	}
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	if attempt := newProber(nil).connect(t.Context(), endpoints); attempt.connection != nil || !attempt.answered() {
		t.Errorf("a port that refuses gave %v", attempt.err)
	}
}

func TestWhichFailedAttemptsCount(t *testing.T) {
	for name, test := range map[string]struct {
		takes time.Duration
		err   error
		want  int
	}{
		"one that times out":                {takes: time.Second, err: context.DeadlineExceeded, want: 9},
		"one that a router rejects at once": {err: syscall.EHOSTUNREACH, want: 9},
		"none that had no socket":           {err: syscall.EMFILE},
		"none during which it was paused":   {takes: 3 * time.Second, err: context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, stop := context.WithTimeout(t.Context(), 9*time.Second+time.Millisecond)
				defer stop()
				target := make(recordingTarget, 100)
				newProber(func(context.Context, netip.AddrPort, net.KeepAliveConfig) (net.Conn, error) {
					time.Sleep(test.takes)
					return nil, test.err
				}).run(ctx, make([]netip.AddrPort, 1), target)

				if len(target) != test.want {
					t.Errorf("%d attempts counted, want %d", len(target), test.want)
				}
			})
		})
	}
}

func TestOnlyAMachinesOwnAddressesAreProbed(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
		{Type: corev1.NodeExternalIP, Address: "203.0.113.1"},
		{Type: corev1.NodeHostName, Address: "node.invalid"},
		{Type: corev1.NodeInternalIP, Address: "fe80::1"},
		{Type: corev1.NodeInternalIP, Address: "0.0.0.0"},
		{Type: corev1.NodeInternalIP, Address: "2001:db8::1"},
		{Type: corev1.NodeExternalIP, Address: "2001:db8::1"},
	}}}
	if got, want := fmt.Sprint(kubeletEndpoints(node)), "[[2001:db8::1]:10250 203.0.113.1:10250]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
