package recovery

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

const (
	renewalPeriod = 10 * time.Second
	silentAfter   = 15 * time.Second
	dial          = 10 * time.Second
)

// machine is the true state of a Ready node.
type machine int

const (
	working machine = iota
	// kubeletAway has a kubelet that hangs or cannot reach the API server, and kubeletStopped none.
	kubeletAway
	kubeletStopped
	// poweredOff is also a machine that is cut off or paused.
	poweredOff
)

// kubelets renew the Leases of a fakeCluster's ten nodes, node N at N seconds past each ten.
// They also play the machines' kernels, and that of Lifeboat's own.
type kubelets struct {
	*fakeCluster

	mu        sync.Mutex
	machines  map[string]machine
	renewedAt map[string]time.Time
	// late has the nodes that renew as soon as they can, as a renewal has fallen due.
	late map[string]bool
	// firewalled has the addresses that Lifeboat cannot reach, and owners the node whose machine has each address.
	firewalled map[netip.Addr]bool
	owners     map[netip.Addr]string
	// dials counts the attempts to connect.
	dials int
}

// addressOf returns a node's usual address. Nothing is ever sent to it.
func addressOf(node string) netip.Addr {
	sum := crc32.ChecksumIEEE([]byte(node))
	return netip.AddrFrom4([4]byte{127, byte(sum >> 16), byte(sum >> 8), byte(sum)})
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

// withKubelets makes all nodes Ready, and gives the profile silentAfter alone, as in the released streaming values.
func (c *fakeCluster) withKubelets() *kubelets {
	k := &kubelets{
		fakeCluster: c, machines: map[string]machine{}, renewedAt: map[string]time.Time{}, late: map[string]bool{},
		firewalled: map[netip.Addr]bool{}, owners: map[netip.Addr]string{},
	}
	c.rules().SilentAfter, c.rules().SkipTaintWait, c.rules().Cooldown = silentAfter, true, 2*time.Minute
	c.dial = k.dial
	c.put(readyNode("node-0"))
	for i := range 10 {
		k.owners[addressOf(nodeName(i))] = nodeName(i)
		k.renew(nodeName(i))
		c.running.Go(func() {
			for wait := time.Duration(i) * time.Second; apicall.Sleep(c.ctx, wait); wait = renewalPeriod {
				k.renew(nodeName(i))
			}
		})
	}
	return k
}

// withDial is withKubelets with the arguments of today's streaming values.
func (c *fakeCluster) withDial() *kubelets {
	c.options.Plan.Profiles[0].Health = nodehealth.Settings{UnansweredAfter: dial, ResetAfter: time.Minute, TaintKey: silenttaint.AutoscalerKey}
	c.rules().LiveEvictAfter = new(5 * time.Minute)
	return c.withKubelets()
}

func (k *kubelets) renew(node string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.late[node] = k.machines[node] != working
	if !k.late[node] {
		k.renewedAt[node] = time.Now()
		k.put(freshLease(node))
	}
}

// set changes the machines from one node up to, but not including, another.
func (k *kubelets) set(state machine, from, to int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := from; i < to; i++ {
		k.machines[nodeName(i)] = state
	}
}

// repair has a node renew its Lease at once.
func (k *kubelets) repair(node int) {
	k.set(working, node, node+1)
	k.renew(nodeName(node))
}

// blip cuts machines off for a while. A kubelet that has missed its renewal makes up for that after its back-off.
func (k *kubelets) blip(from, to int, length, backoff time.Duration) {
	k.set(poweredOff, from, to)
	time.Sleep(length)
	k.set(working, from, to)
	time.AfterFunc(backoff, func() {
		for i := from; i < to; i++ {
			k.mu.Lock()
			late := k.late[nodeName(i)]
			k.mu.Unlock()
			if late {
				k.renew(nodeName(i))
			}
		}
	})
}

// firewall has Lifeboat's packets for some nodes dropped, or let through again.
func (k *kubelets) firewall(drops bool, from, to int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := from; i < to; i++ {
		k.firewalled[addressOf(nodeName(i))] = drops
	}
}

// send returns what becomes of a packet: it is answered, refused, or lost.
func (k *kubelets) send(address netip.Addr) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	owner, exists := k.owners[address]
	switch {
	case !exists || k.firewalled[address] || k.machines[owner] == poweredOff:
		return syscall.ETIMEDOUT
	case k.machines[owner] == kubeletStopped:
		return syscall.ECONNRESET
	}
	return nil
}

func (k *kubelets) dialCount() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.dials
}

func (k *kubelets) dial(ctx context.Context, endpoint netip.AddrPort, keepAlive net.KeepAliveConfig) (net.Conn, error) {
	k.mu.Lock()
	k.dials++
	k.mu.Unlock()
	switch err := k.send(endpoint.Addr()); {
	case errors.Is(err, syscall.ETIMEDOUT):
		<-ctx.Done()
		return nil, ctx.Err()
	case err != nil:
		return nil, syscall.ECONNREFUSED
	}
	return &connection{kubelets: k, address: endpoint.Addr(), keepAlive: keepAlive, closed: make(chan struct{})}, nil
}

// connection ends as an idle TCP connection with keepalives does.
type connection struct {
	net.Conn
	kubelets  *kubelets
	address   netip.Addr
	keepAlive net.KeepAliveConfig
	closed    chan struct{}
	closing   sync.Once
}

func (c *connection) Read([]byte) (int, error) {
	for misses := 0; ; {
		select {
		case <-c.closed:
			return 0, net.ErrClosed
		case <-time.After(c.keepAlive.Interval):
		}
		if misses == c.keepAlive.Count {
			return 0, syscall.ETIMEDOUT
		}
		switch err := c.kubelets.send(c.address); {
		case err == nil:
			misses = 0
		case errors.Is(err, syscall.ETIMEDOUT):
			misses++
		default:
			return 0, err
		}
	}
}

func (c *connection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return nil
}

func (c *fakeCluster) node(name string) *corev1.Node {
	node, err := c.client.Tracker().Get(corev1.SchemeGroupVersion.WithResource("nodes"), "", name)
	c.must(err)
	return node.(*corev1.Node)
}

// markUnknown does what Kubernetes does to a node after 50 s.
func (c *fakeCluster) markUnknown(name string) {
	node := c.node(name)
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.Now()}}
	node.Spec.Taints = append(node.Spec.Taints, verdict.DownTaint(corev1.ConditionUnknown, corev1.TaintEffectNoSchedule))
	c.put(node)
}

func (c *fakeCluster) expectSilentTaint(node string, want bool) {
	c.Helper()
	if got := verdict.HasSilentTaint(c.node(node)); got != want {
		c.Errorf("%s has the silent taint: %t, want %t", node, got, want)
	}
}
