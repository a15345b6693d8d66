package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"lifeboat.dev/lifeboat/internal/policy"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/plugins/notreadynodes"
)

// kinds are the kinds that an owner is compared with.
type kinds struct {
	all sets.Set[schema.GroupKind]
	// served is set if these are all that a cluster serves.
	served bool
}

func wellKnownKinds() kinds {
	k := kinds{all: sets.New[schema.GroupKind]()}
	for kind := range scheme.Scheme.AllKnownTypes() {
		k.all.Insert(kind.GroupKind())
	}
	// These let a policy file be checked for typos without a cluster.
	for _, operator := range workload.Operators {
		for _, kind := range operator.Owners {
			k.all.Insert(schema.ParseGroupKind(kind))
		}
	}
	return k
}

// servedKinds falls back on the well-known ones unless the cluster lists all of its own.
func servedKinds(client discovery.DiscoveryInterface) kinds {
	_, lists, err := client.ServerGroupsAndResources()
	if err != nil || len(lists) == 0 {
		return wellKnownKinds()
	}
	k := kinds{all: sets.New[schema.GroupKind](), served: true}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			k.all.Insert(schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind).GroupKind())
		}
	}
	return k
}

// whyUnlikely says why no pod is likely to have an owner of that kind, or returns "" if one may.
func (k kinds) whyUnlikely(owner schema.GroupKind) string {
	if k.all.Has(owner) {
		return ""
	}
	var similar []string
	var groupKnown bool
	for kind := range k.all {
		groupKnown = groupKnown || kind.Group == owner.Group
		if strings.EqualFold(kind.Kind, owner.Kind) {
			similar = append(similar, kind.String())
		}
	}
	slices.Sort(similar)
	var reason string
	switch {
	case owner.Group == "":
		reason = "has no group, and is not a core kind"
	case k.served:
		reason = "is not served by this cluster"
	case groupKnown:
		reason = "is not an owner that Lifeboat knows in that group"
	default:
		return ""
	}
	if len(similar) > 0 {
		return reason + "; write " + strings.Join(similar, " or ")
	}
	return reason + "; compare it with the ownerReferences of such a pod"
}

// addOwners warns of lists of owners that do not do what their writer is likely to have meant.
func (r *checks) addOwners(p *policy.Policy, known func() kinds) {
	for profile, args := range p.Arguments {
		for _, warning := range ownerWarnings(args, known) {
			r.add("owners", warned, "in profile %s, %s", profile, warning)
		}
	}
}

func ownerWarnings(args *notreadynodes.Args, known func() kinds) (warnings []string) {
	defaults := (&notreadynodes.Args{}).Rules().ReplaceableOwners
	owners := args.Rules().ReplaceableOwners
	added, dropped := without(owners, defaults), without(defaults, owners)
	// A list that only leaves defaults out is taken to mean just that.
	if len(dropped) > 0 && len(without((&notreadynodes.Args{ReplaceableOwners: args.ReplaceableOwners}).Rules().ReplaceableOwners, defaults)) > 0 {
		warnings = append(warnings, fmt.Sprintf(
			"replaceableOwners takes the place of the default list, so the pods of %v are exclusive; to add a kind, use extraReplaceableOwners", dropped))
	}
	for _, owner := range added {
		if reason := known().whyUnlikely(owner); reason != "" {
			warnings = append(warnings, fmt.Sprintf("the owner %s %s", owner, reason))
		}
	}
	return warnings
}

func without(all, others []schema.GroupKind) []schema.GroupKind {
	return slices.DeleteFunc(slices.Clone(all), func(kind schema.GroupKind) bool { return slices.Contains(others, kind) })
}
