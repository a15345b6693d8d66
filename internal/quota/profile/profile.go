// Package profile tells whether a scheduler's profile enforces SchedulingQuotas.
// It is apart from package quota so that the kubectl plugin need not link the scheduler.
package profile

import (
	"slices"

	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// Enforcing returns, sorted, the names of the profiles in which a plugin both checks pods and charges them.
func Enforcing(profiles map[string]framework.Framework, plugin string) (names []string) {
	isPlugin := func(p config.Plugin) bool { return p.Name == plugin }
	for name, profile := range profiles {
		if all := profile.ListPlugins(); slices.ContainsFunc(all.PreFilter.Enabled, isPlugin) && slices.ContainsFunc(all.Reserve.Enabled, isPlugin) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
