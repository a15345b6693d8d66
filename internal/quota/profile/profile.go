// Package profile tells whether a scheduler's profile enforces SchedulingQuotas.
// It is apart from package quota so that the kubectl plugin need not link the scheduler.
package profile

import (
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// Role is how far a plugin follows the pods of one profile.
type Role int

const (
	// None means that the plugin does not both check pods and charge them.
	None Role = iota
	// Reserves means that the plugin's last check is in Reserve, as its Bind is not reached.
	Reserves
	// ChecksBindings means that the plugin checks each binding, and leaves it to the next Bind plugin.
	ChecksBindings
	// SendsBindings means that the plugin binds in place of DefaultBinder.
	SendsBindings
)

// RoleOf returns the role that a profile's configuration gives a plugin.
func RoleOf(profile framework.Framework, plugin string) Role {
	index := func(set config.PluginSet, name string) int {
		return slices.IndexFunc(set.Enabled, func(p config.Plugin) bool { return p.Name == name })
	}
	all := profile.ListPlugins()
	ours, stock := index(all.Bind, plugin), index(all.Bind, names.DefaultBinder)
	switch {
	case index(all.PreFilter, plugin) < 0 || index(all.Reserve, plugin) < 0:
		return None
	case ours < 0 || 0 <= stock && stock < ours:
		return Reserves
	case ours == len(all.Bind.Enabled)-1:
		return SendsBindings
	// With SchedulerAsyncAPICalls, DefaultBinder keeps a binding in order with the pod's other writes.
	case stock == ours+1 && profile.APICacher() == nil:
		return SendsBindings
	}
	return ChecksBindings
}

// Enforcing returns, sorted, the names of the profiles in which a plugin both checks pods and charges them.
func Enforcing(profiles map[string]framework.Framework, plugin string) (enforcing []string) {
	for name, profile := range profiles {
		if RoleOf(profile, plugin) != None {
			enforcing = append(enforcing, name)
		}
	}
	slices.Sort(enforcing)
	return enforcing
}
