package policy

import (
	"encoding/json"
	"slices"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/descheduler/pkg/framework/plugins/defaultevictor"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

// Outline is what can be told of a profile without a cluster.
type Outline struct {
	// Profile has no Filter.
	*judge.Profile
	// ProtectsLocalStorage is set if its DefaultEvictor lets no pod with an emptyDir be evicted.
	ProtectsLocalStorage bool
}

// Outlines returns those of the profiles that enable RemovePodsFromNotReadyNodes.
func (p *Policy) Outlines() (outlines []Outline) {
	for _, profile := range p.versioned.Profiles {
		if !slices.Contains(profile.Plugins.Deschedule.Enabled, notreadynodes.PluginName) {
			continue
		}
		var args notreadynodes.Args
		var evictor defaultevictor.DefaultEvictorArgs
		// The policy has been checked, so only arguments that are absent fail to decode, and no selector fails to parse.
		for _, config := range profile.PluginConfigs {
			switch config.Name {
			case notreadynodes.PluginName:
				_ = json.Unmarshal(config.Args.Raw, &args)
			case defaultevictor.PluginName:
				_ = json.Unmarshal(config.Args.Raw, &evictor)
			}
		}
		scope, _ := scopeOf(p.versioned.NodeSelector, &args, &evictor)
		//nolint:staticcheck // Policies still use the deprecated argument.
		evictsLocalStorage := evictor.EvictLocalStoragePods || slices.Contains(evictor.PodProtections.DefaultDisabled, defaultevictor.PodsWithLocalStorage)
		outlines = append(outlines, Outline{Profile: newProfile(profile.Name, &args, scope), ProtectsLocalStorage: !evictsLocalStorage && args.Preset != judge.PresetFast})
	}
	return outlines
}

// newProfile fills in the defaults of args.
func newProfile(name string, args *notreadynodes.Args, scope judge.Scope) *judge.Profile {
	Registry()[notreadynodes.PluginName].PluginArgDefaulter(args)
	return &judge.Profile{
		Name: name, Rules: args.Rules(), Scope: scope, Fast: args.Preset == judge.PresetFast,
		Health: nodehealth.NewSettings(args.UnansweredAfter, args.ResetAfter, args.SilentTaintKey),
	}
}

func scopeOf(nodeSelector *string, args *notreadynodes.Args, evictor *defaultevictor.DefaultEvictorArgs) (judge.Scope, error) {
	scope, err := judge.Scope{Workloads: args.Workloads}.WithNamespaces(args.Namespaces).Narrow(args.NodeSelector, args.NamespaceLabelSelector, args.LabelSelector)
	if err != nil {
		return scope, err
	}
	return scope.Narrow(ptr.Deref(nodeSelector, ""), evictor.NamespaceLabelSelector, evictor.LabelSelector)
}
