package nodehealth

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/flowcontrol"

	"lifeboat.dev/lifeboat/internal/apicall"
)

const (
	// probePeriod is the time between two keepalives, and between two attempts to connect.
	probePeriod = time.Second
	// keepAliveMisses is how many keepalives in a row go unanswered before a connection fails. With more, a lossy
	// network would cost fewer connections, but the brake would learn later of machines that fail one after another.
	keepAliveMisses = 2
	// noticeTime is how long after a failure its connection has ended at the latest. The kernel's timers run a little late.
	noticeTime = (keepAliveMisses+1)*probePeriod + probePeriod/4
	// dialQPS keeps a mass failure from filling this node's table of connections.
	// The small burst spreads the first connections, and so all their keepalives, over time.
	dialQPS, dialBurst = 1000, 100
	kubeletPort        = 10250
)

// DialFunc opens a TCP connection with those keepalives.
type DialFunc func(ctx context.Context, endpoint netip.AddrPort, keepAlive net.KeepAliveConfig) (net.Conn, error)

func dialTCP(ctx context.Context, endpoint netip.AddrPort, keepAlive net.KeepAliveConfig) (net.Conn, error) {
	return (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", endpoint.String())
}

// prober keeps one idle connection to the kubelet's port of a machine, and sends nothing on it.
// The kernels at both ends exchange the keepalives, so neither a hung kubelet nor a paused Lifeboat
// looks like a dead machine. A kubelet logs each connection that ends, so none is ended without need.
type prober struct {
	dial  DialFunc
	dials flowcontrol.RateLimiter
}

func newProber(dial DialFunc) prober {
	if dial == nil {
		dial = dialTCP
	}
	return prober{dial: dial, dials: flowcontrol.NewTokenBucketRateLimiter(dialQPS, dialBurst)}
}

// probeTarget is a machine as a prober sees it.
type probeTarget interface {
	// isDue reports whether a machine to which there is no connection is to be asked now.
	isDue() bool
	answered()
	missed(Period)
}

// run probes a machine until ctx ends.
func (p prober) run(ctx context.Context, endpoints []netip.AddrPort, target probeTarget) {
	// All addresses are tried only once the first has failed, as each may be the same kubelet's.
	candidates := endpoints[:1]
	for next := time.Now(); apicall.Sleep(ctx, time.Until(next)); {
		next = time.Now().Add(probePeriod)
		if !target.isDue() || p.dials.Wait(ctx) != nil {
			continue
		}
		began := time.Now()
		attempt := p.connect(ctx, candidates)
		switch {
		case ctx.Err() != nil:
		case attempt.answered():
			candidates = []netip.AddrPort{attempt.endpoint}
			target.answered()
		// No answer shows nothing if this process had no socket to ask with, or was paused.
		case isAny(attempt.err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS) || time.Since(began) > 2*probePeriod:
		default:
			candidates = endpoints
			// An attempt that fails at once stands for its whole period too.
			if period := (Period{began, began.Add(probePeriod)}); apicall.Sleep(ctx, time.Until(period.Until)) {
				target.missed(period)
			}
		}
		if attempt.connection != nil && timesOut(ctx, attempt.connection) {
			now := time.Now()
			candidates = endpoints
			target.missed(Period{now.Add(-keepAliveMisses * probePeriod), now})
		}
	}
}

// attempt is the result of connecting to one endpoint.
type attempt struct {
	endpoint   netip.AddrPort
	connection net.Conn
	err        error
}

// answered is true of a refusal too: only a running machine sends one.
func (a attempt) answered() bool {
	return a.err == nil || isAny(a.err, syscall.ECONNREFUSED, syscall.ECONNRESET)
}

// connect tries the endpoints side by side, and returns the first attempt that was answered, or else any.
func (p prober) connect(ctx context.Context, endpoints []netip.AddrPort) (result attempt) {
	ctx, cancel := context.WithTimeout(ctx, probePeriod)
	defer cancel()
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: probePeriod, Interval: probePeriod, Count: keepAliveMisses}
	attempts := make(chan attempt)
	for _, endpoint := range endpoints {
		go func() {
			connection, err := p.dial(ctx, endpoint, keepAlive)
			attempts <- attempt{endpoint, connection, err}
		}()
	}
	for i := range endpoints {
		next := <-attempts
		if i == 0 || !result.answered() {
			result = next
		} else if next.connection != nil {
			_ = next.connection.Close() // Nothing was written.
		}
		if result.answered() {
			cancel()
		}
	}
	return result
}

// timesOut waits for a connection to end, and reports whether that was for want of an answer.
func timesOut(ctx context.Context, connection net.Conn) bool {
	closeConnection := func() { _ = connection.Close() } // Nothing was written.
	defer closeConnection()
	defer context.AfterFunc(ctx, closeConnection)()
	// io.Copy would hold a buffer of 8 KiB for each machine.
	var err error
	for discarded := make([]byte, 64); err == nil; {
		_, err = connection.Read(discarded)
	}
	return ctx.Err() == nil && !isAny(err, io.EOF, syscall.ECONNRESET)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// HasAddress reports whether a node can be probed.
func HasAddress(node *corev1.Node) bool { return len(kubeletEndpoints(node)) > 0 }

// kubeletEndpoints has the internal addresses first. A kubelet writes its own addresses, so only a
// few are taken. Names are left out, and so are addresses that cannot be a machine's, such as link-local ones.
func kubeletEndpoints(node *corev1.Node) (endpoints []netip.AddrPort) {
	const maxEndpoints = 4
	port := uint16(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, kubeletPort))
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			ip, err := netip.ParseAddr(address.Address)
			if err != nil || address.Type != kind || !ip.IsGlobalUnicast() && !ip.IsLoopback() {
				continue
			}
			if endpoint := netip.AddrPortFrom(ip, port); len(endpoints) < maxEndpoints && !slices.Contains(endpoints, endpoint) {
				endpoints = append(endpoints, endpoint)
			}
		}
	}
	return endpoints
}
