package cluster

import "time"

// Options says how a cluster differs from the usual one. The zero value gives a
// whole control plane with [ShortTimers].
type Options struct {
	// DefaultTimers selects [KubernetesTimers], for measurements that should
	// apply to a production cluster.
	DefaultTimers bool
	// LeaseDuration is the kubelets' nodeLeaseDurationSeconds, in place of the timers' own.
	// Like real kubelets, they then renew their Leases four times in that time.
	LeaseDuration time.Duration

	NoControllerManager bool
	NoScheduler         bool

	// APIServerAddress is a host and port in place of a free port on loopback. It is
	// for a cluster in a network namespace of its own.
	APIServerAddress string

	// These flags come last, so they override the cluster's own.
	EtcdFlags              []string
	APIServerFlags         []string
	ControllerManagerFlags []string
	SchedulerFlags         []string

	// Env has NAME=value pairs for the control plane's programs.
	Env []string

	// Runtime runs pods as local processes. Without one, they only seem to run.
	Runtime Runtime
}

// Timers decide how soon Kubernetes notices a dead node.
type Timers struct {
	// NodeMonitorGrace is the silence after which a node turns Unknown.
	NodeMonitorGrace time.Duration
	// NodeMonitorPeriod is how often the controller manager looks.
	NodeMonitorPeriod time.Duration
	// LeaseDuration is below NodeMonitorGrace, so an Unknown node's Lease has expired.
	LeaseDuration time.Duration
	// LeaseRenewal is how often a kubelet renews its Lease.
	LeaseRenewal time.Duration
	// WatchBackoff is how long a kubelet that was cut off goes on as before. A real one takes up to a minute.
	WatchBackoff time.Duration
	// EvictionRate is how many nodes of a zone get the NoExecute taint each second.
	EvictionRate float64
}

// ShortTimers make a node's death take seconds, yet let a live node miss
// several renewals on a busy machine.
var ShortTimers = Timers{
	NodeMonitorGrace:  8 * time.Second,
	NodeMonitorPeriod: 500 * time.Millisecond,
	LeaseDuration:     6 * time.Second,
	LeaseRenewal:      time.Second,
	WatchBackoff:      2 * time.Second,
	EvictionRate:      100,
}

// KubernetesTimers are the defaults of the kubelet and the controller manager.
var KubernetesTimers = Timers{
	NodeMonitorGrace:  50 * time.Second,
	NodeMonitorPeriod: 5 * time.Second,
	LeaseDuration:     40 * time.Second,
	LeaseRenewal:      10 * time.Second,
	WatchBackoff:      30 * time.Second,
	EvictionRate:      0.1,
}

func (o Options) timers() Timers {
	timers := ShortTimers
	if o.DefaultTimers {
		timers = KubernetesTimers
	}
	if o.LeaseDuration > 0 {
		timers.LeaseDuration, timers.LeaseRenewal = o.LeaseDuration, o.LeaseDuration/4
	}
	return timers
}
