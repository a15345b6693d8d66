package notreadynodes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"sigs.k8s.io/descheduler/pkg/api"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/internal/strict"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

var (
	percentage = regexp.MustCompile(`^(100|[0-9]{1,2})%$`)
	// The group may not start with a version, as in ReplicaSet.v1.apps: that would never match.
	ownerKind    = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`)
	ownerVersion = regexp.MustCompile(`^\w+\.v[0-9]+((alpha|beta)[0-9]+)?(\.|$)`)
)

// validate accepts absent values, as upstream validates before it sets defaults.
func validate(object runtime.Object) error {
	args, ok := object.(*Args)
	if !ok {
		return fmt.Errorf("the arguments of %s are a %T, not an Args", PluginName, object)
	}
	path := field.NewPath(PluginName)
	return slices.Concat(
		validatePreset(args.Preset, path.Child("preset")),
		validateWorkloads(args.Workloads, path.Child("workloads")),
		validateDuration(args.EvictAfter, path.Child("evictAfter")),
		validateDuration(args.LiveEvictAfter, path.Child("liveEvictAfter")),
		validateDuration(args.SilentAfter, path.Child("silentAfter")),
		validateUnansweredAfter(args, path),
		validateSilentTaintKey(args, path.Child("silentTaintKey")),
		validateDuration(args.ResetAfter, path.Child("resetAfter")),
		validateDuration(args.ForceRemoveAfter, path.Child("forceRemoveAfter")),
		validateDuration(args.Cooldown, path.Child("cooldown")),
		validateDuration(args.ForgetAfter, path.Child("forgetAfter")),
		validateMode(args.ForceRemove, path.Child("forceRemove")),
		validateLimit(args.MaxNotReadyNodes, path.Child("maxNotReadyNodes")),
		validateEach(args.ReplaceableOwners, path.Child("replaceableOwners"), isOwner),
		validateEach(args.ExtraReplaceableOwners, path.Child("extraReplaceableOwners"), isOwner),
		validateEach(args.FencedTaints, path.Child("fencedTaints"), isFence),
		validateEach(args.RemoveFinalizers, path.Child("removeFinalizers"), validation.IsQualifiedName),
		strict.NodeSelector(args.NodeSelector, path.Child("nodeSelector")),
		validateNamespaces(args.Namespaces, path.Child("namespaces")),
		validateSelector(args.NamespaceLabelSelector, path.Child("namespaceLabelSelector")),
		validateSelector(args.LabelSelector, path.Child("labelSelector")),
	).ToAggregate()
}

func validatePreset(preset string, path *field.Path) field.ErrorList {
	if preset != "" && preset != judge.PresetFast {
		return field.ErrorList{field.NotSupported(path, preset, []string{judge.PresetFast})}
	}
	return nil
}

// validateWorkloads refuses an empty list, which could be read as all pods or as none.
func validateWorkloads(names []string, path *field.Path) (errs field.ErrorList) {
	choices := workload.Choices()
	if names != nil && len(names) == 0 {
		return field.ErrorList{field.Required(path, "name at least one of "+strings.Join(choices, ", ")+", or leave it out for all pods")}
	}
	for i, name := range names {
		if !slices.Contains(choices, name) {
			errs = append(errs, field.NotSupported(path.Index(i), name, choices))
		}
	}
	return errs
}

func validateDuration(d *metav1.Duration, path *field.Path) field.ErrorList {
	if d != nil && d.Duration < 0 {
		return field.ErrorList{field.Invalid(path, d.Duration.String(), "must be a duration of 0s or more")}
	}
	return nil
}

func validateUnansweredAfter(args *Args, path *field.Path) field.ErrorList {
	switch after := args.health().UnansweredAfter; {
	case after == 0:
	case after < nodehealth.MinUnansweredAfter:
		return field.ErrorList{field.Invalid(path.Child("unansweredAfter"), after.String(),
			fmt.Sprintf("must be %s or more, as a lost packet would otherwise look like a dead machine, or 0s for off", nodehealth.MinUnansweredAfter))}
	case args.SilentAfter != nil && args.SilentAfter.Duration == 0:
		return field.ErrorList{field.Invalid(path.Child("silentAfter"), "0s", "turns silent nodes off, and unansweredAfter turns them on; leave one of the two out")}
	}
	return nil
}

// validateSilentTaintKey refuses a key that means something else, as Lifeboat would add and remove that taint.
func validateSilentTaintKey(args *Args, path *field.Path) (errs field.ErrorList) {
	key := args.SilentTaintKey
	if key == "" {
		return nil
	}
	if strings.HasPrefix(key, "node.kubernetes.io/") || key == verdict.FencedTaint || key == cloudproviderapi.TaintNodeShutdown || slices.Contains(args.FencedTaints, key) {
		errs = append(errs, field.Invalid(path, key, "must be a key that nothing else uses, such as "+silenttaint.AutoscalerKey))
	}
	for _, problem := range validation.IsQualifiedName(key) {
		errs = append(errs, field.Invalid(path, key, problem))
	}
	return errs
}

func validateMode(mode verdict.Mode, path *field.Path) field.ErrorList {
	modes := []verdict.Mode{verdict.Never, verdict.Replaceable, verdict.All}
	if mode != "" && !slices.Contains(modes, mode) {
		return field.ErrorList{field.NotSupported(path, string(mode), modes)}
	}
	return nil
}

func validateLimit(limit *intstr.IntOrString, path *field.Path) field.ErrorList {
	if limit == nil || limit.Type == intstr.Int && limit.IntVal >= 0 || percentage.MatchString(limit.StrVal) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, limit.String(), "must be an unquoted count of 0 or more, or a whole percentage from 0% to 100%")}
}

func validateEach(values []string, path *field.Path, check func(string) []string) field.ErrorList {
	var errs field.ErrorList
	for i, value := range values {
		for _, problem := range check(value) {
			errs = append(errs, field.Invalid(path.Index(i), value, problem))
		}
	}
	return errs
}

func isOwner(owner string) []string {
	if !ownerKind.MatchString(owner) || ownerVersion.MatchString(owner) {
		return []string{"must be Kind.group with no version, such as ReplicaSet.apps, or Kind alone in the core group"}
	}
	return nil
}

func isFence(key string) []string {
	if key == corev1.TaintNodeUnreachable || key == corev1.TaintNodeNotReady || key == corev1.TaintNodeUnschedulable {
		return []string{"must be a taint that proves a node to be powered off, and running nodes get this one; use forceRemove: All to remove pods without proof"}
	}
	if silenttaint.Is(corev1.Taint{Key: key}) {
		return []string{"must be a taint that proves a node to be powered off, and a node that is only cut off gets this one"}
	}
	return validation.IsQualifiedName(key)
}

func validateNamespaces(namespaces *api.Namespaces, path *field.Path) field.ErrorList {
	if namespaces == nil {
		return nil
	}
	if len(namespaces.Include) > 0 && len(namespaces.Exclude) > 0 {
		return field.ErrorList{field.Forbidden(path, "takes include or exclude, not both")}
	}
	return slices.Concat(
		validateEach(namespaces.Include, path.Child("include"), validation.IsDNS1123Label),
		validateEach(namespaces.Exclude, path.Child("exclude"), validation.IsDNS1123Label),
	)
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metav1validation.ValidateLabelSelector(selector, metav1validation.LabelSelectorValidationOptions{}, path)
}
