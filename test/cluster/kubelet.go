package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// health is how much of its work a kubelet does.
type health int

const (
	healthy   health = iota // renews its Lease, reports Ready=True, runs pods
	notReady                // renews its Lease, reports Ready=False
	leaseOnly               // renews its Lease
	podsOnly                // runs pods and writes their status
	stopped                 // sends nothing; its pods run on and can be reached
	cutOff                  // sends nothing; its pods run on
	off                     // sends nothing
)

func (h health) renewsLease() bool { return h <= leaseOnly }
func (h health) syncsPods() bool   { return h == healthy || h == podsOnly }

// requestTimeout bounds a kubelet's API calls, and so how long Kill can block.
const requestTimeout = 10 * time.Second

// Kubelet simulates one node.
type Kubelet struct {
	Name string
	// Machine follows the kubelet's health. It is nil on any system but Linux.
	Machine *Machine

	cluster *Cluster
	nodeUID types.UID
	end     context.CancelFunc
	wake    chan struct{}

	// power is held for reading across every API call, so that no write can
	// follow a change of health.
	power  sync.RWMutex
	health health
	// firewalled is set while nothing reaches the machine, whatever its health.
	firewalled bool

	// skew is how far the node's clock is ahead. It is guarded by power, as are the next two.
	skew time.Duration
	// watchLost is set from a cut-off until the kubelet is back at work. It then
	// learns nothing new about its pods before watchResumes.
	watchLost    bool
	watchResumes time.Time

	mu        sync.Mutex
	sandboxes map[podKey]*sandbox
	// removed are the sandboxes whose pods are gone, for their grace period.
	removed []*sandbox
}

// Kubelet returns the kubelet of a node, or nil if there is none.
func (c *Cluster) Kubelet(node string) *Kubelet { return c.fleet.kubelet(node) }

// Kill switches the node off: it falls silent and its pods stop. The controller
// manager turns it Unknown after [Timers.NodeMonitorGrace].
func (k *Kubelet) Kill() {
	k.setHealth(off)
	for _, sandbox := range k.everySandbox() {
		sandbox.freeze()
	}
}

// CutOff silences the node, but its pods go on running, and are restarted if they
// crash. Nothing in the API tells this from [Kubelet.Kill]; only [Kubelet.Running] does.
func (k *Kubelet) CutOff() { k.setHealth(cutOff) }

// Stop stops only the kubelet, so its machine refuses connections. Its pods go on running, and their peers still reach them.
func (k *Kubelet) Stop() { k.setHealth(stopped) }

// ReportNotReady gives the node, even a killed one, a live kubelet whose
// container runtime is down: it renews its Lease and reports Ready=False, and
// can neither start nor stop a pod.
func (k *Kubelet) ReportNotReady() { k.setHealth(notReady) }

// RenewLeaseOnly keeps a returning node at the moment when its Lease is fresh
// again, but it has not yet reported its status.
func (k *Kubelet) RenewLeaseOnly() { k.setHealth(leaseOnly) }

// SyncPodsOnly keeps a returning node at the moment when it writes its pods' status
// again, but has not yet renewed its Lease.
func (k *Kubelet) SyncPodsOnly() { k.resume(podsOnly) }

// Revive makes the node healthy again. It restarts the pods that are still its own and
// stops the others, after a cut-off only once [Timers.WatchBackoff] has passed.
// [Kubelet.WaitReady] tells when the API shows it.
func (k *Kubelet) Revive() { k.resume(healthy) }

func (k *Kubelet) resume(health health) {
	k.setHealth(health)
	k.cluster.fleet.enqueueNode(k.Name)
	for key := range k.allSandboxes() {
		k.cluster.fleet.queue.Add(key)
	}
}

// SetClock puts the node's clock ahead of the control plane's, or behind it if skew is negative.
func (k *Kubelet) SetClock(skew time.Duration) {
	k.power.Lock()
	defer k.power.Unlock()
	k.skew = skew
}

// now reads the node's own clock.
func (k *Kubelet) now() time.Time { return time.Now().Add(k.skew) }

func (k *Kubelet) setHealth(health health) {
	k.power.Lock()
	defer k.power.Unlock()
	if k.watchLost && health.syncsPods() {
		k.watchResumes = time.Now().Add(k.cluster.Timers.WatchBackoff)
	}
	k.health, k.watchLost = health, health == cutOff || k.watchLost && (health == notReady || health == leaseOnly)
	k.updateMachine()
	k.wakeUp()
}

// SetFirewall has all packets for the kubelet's port dropped, or let through again. The kubelet itself works on.
func (k *Kubelet) SetFirewall(drops bool) {
	k.power.Lock()
	defer k.power.Unlock()
	k.firewalled = drops
	k.updateMachine()
}

// Pause freezes the node for a while, as a hypervisor does, and returns when it runs again. Unlike
// [Kubelet.Revive], that brings no renewal ahead of time: only one that has fallen due meanwhile is made at once.
func (k *Kubelet) Pause(length time.Duration) {
	k.power.Lock()
	defer k.power.Unlock()
	before := k.health
	k.health = off
	k.updateMachine()
	time.Sleep(length)
	k.health = before
	k.updateMachine()
}

func (k *Kubelet) updateMachine() {
	state := Accepting
	switch {
	case k.Machine == nil || k.cluster.lifetime.Err() != nil:
		return
	case k.firewalled || k.health >= cutOff:
		state = Dropping
	case k.health == stopped:
		state = Refusing
	}
	// A machine in the wrong state would make a test pass or fail for no reason of the product's.
	utilruntime.Must(k.Machine.Set(state))
}

// wakeUp asks for a heartbeat ahead of time.
func (k *Kubelet) wakeUp() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

// Running returns the pods that really run on the node, whatever the API says,
// each as it was when it started.
func (k *Kubelet) Running() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, sandbox := range k.everySandbox() {
		if sandbox.running() {
			pods = append(pods, sandbox.pod)
		}
	}
	return pods
}

// Runs reports whether this very pod really runs on the node.
func (k *Kubelet) Runs(pod *corev1.Pod) bool {
	return slices.ContainsFunc(k.Running(), func(running *corev1.Pod) bool { return running.UID == pod.UID })
}

// reachable reports whether the node's pods can talk to the rest of the cluster.
func (k *Kubelet) reachable() bool {
	k.power.RLock()
	defer k.power.RUnlock()
	return k.health < cutOff
}

func (k *Kubelet) allSandboxes() map[podKey]*sandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	return maps.Clone(k.sandboxes)
}

// everySandbox includes those of pods that are gone.
func (k *Kubelet) everySandbox() []*sandbox {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.AppendSeq(slices.Clone(k.removed), maps.Values(k.sandboxes))
}

// WaitReady waits until the node's Ready condition has the given status.
func (k *Kubelet) WaitReady(ctx context.Context, status corev1.ConditionStatus) error {
	return k.waitNode(ctx, fmt.Sprint("Ready=", status), func(node *corev1.Node) bool {
		return ReadyStatus(node) == status
	})
}

// WaitTaint waits until the node has a taint of this key and effect.
func (k *Kubelet) WaitTaint(ctx context.Context, key string, effect corev1.TaintEffect) error {
	return k.waitNode(ctx, fmt.Sprintf("taint %s:%s", key, effect), func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == key && taint.Effect == effect
		})
	})
}

// WaitDown waits until Kubernetes has done all that it does to a silent node: marked
// it Unknown, and given it both taints. Each of the three is a write of its own.
func (k *Kubelet) WaitDown(ctx context.Context) error {
	if err := k.WaitReady(ctx, corev1.ConditionUnknown); err != nil {
		return err
	}
	if err := k.WaitTaint(ctx, corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule); err != nil {
		return err
	}
	return k.WaitTaint(ctx, corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
}

func (k *Kubelet) waitNode(ctx context.Context, what string, condition func(*corev1.Node) bool) error {
	return Await(ctx, what+" on node "+k.Name, func(ctx context.Context) (bool, error) {
		node, err := k.cluster.Client.CoreV1().Nodes().Get(ctx, k.Name, metav1.GetOptions{})
		return err == nil && condition(node), err
	})
}
