package notreadynodes

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/nodehealth"
	"lifeboat.dev/lifeboat/internal/silenttaint"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// setDefaults fills in what is absent. A list that is given as empty stays empty.
func setDefaults(object runtime.Object) {
	args, ok := object.(*Args)
	if !ok {
		return
	}
	if args.Preset == judge.PresetFast {
		setFastDefaults(args)
	}
	args.EvictAfter = cmp.Or(args.EvictAfter, &metav1.Duration{Duration: 5 * time.Minute})
	args.ForceRemoveAfter = cmp.Or(args.ForceRemoveAfter, &metav1.Duration{Duration: time.Minute})
	args.Cooldown = cmp.Or(args.Cooldown, &metav1.Duration{Duration: 2 * time.Minute})
	args.WaitForTaint = cmp.Or(args.WaitForTaint, ptr.To(true))
	args.ForceRemove = cmp.Or(args.ForceRemove, verdict.Replaceable)
	args.MaxNotReadyNodes = cmp.Or(args.MaxNotReadyNodes, ptr.To(intstr.FromString("50%")))
	if unansweredAfter := args.health().UnansweredAfter; unansweredAfter > 0 || args.Preset == judge.PresetFast {
		args.SilentAfter = cmp.Or(args.SilentAfter, &metav1.Duration{Duration: max(15*time.Second, unansweredAfter+5*time.Second)})
	}
	if args.ReplaceableOwners == nil {
		args.ReplaceableOwners = []string{"ReplicaSet.apps", "Deployment.apps", "DaemonSet.apps", "Job.batch", "ReplicationController", "Pod"}
	}
	if args.FencedTaints == nil {
		args.FencedTaints = []string{corev1.TaintNodeOutOfService, cloudproviderapi.TaintNodeShutdown, verdict.FencedTaint}
	}
}

func setFastDefaults(args *Args) {
	args.EvictAfter = cmp.Or(args.EvictAfter, &metav1.Duration{})
	// A node that reports Ready=False and still renews its Lease probably runs its containers.
	args.LiveEvictAfter = cmp.Or(args.LiveEvictAfter, &metav1.Duration{Duration: max(5*time.Minute, args.EvictAfter.Duration)})
	args.ForceRemoveAfter = cmp.Or(args.ForceRemoveAfter, &metav1.Duration{})
	args.WaitForTaint = cmp.Or(args.WaitForTaint, ptr.To(false))
	args.ResetAfter = cmp.Or(args.ResetAfter, &metav1.Duration{Duration: time.Minute})
	args.ForgetAfter = cmp.Or(args.ForgetAfter, &metav1.Duration{Duration: 24 * time.Hour})
	args.SilentTaintKey = cmp.Or(args.SilentTaintKey, silenttaint.AutoscalerKey)
	if args.SilentAfter == nil || args.SilentAfter.Duration > 0 {
		args.UnansweredAfter = cmp.Or(args.UnansweredAfter, &metav1.Duration{Duration: 10 * time.Second})
	}
}

func (a *Args) health() nodehealth.Settings {
	return nodehealth.NewSettings(a.UnansweredAfter, a.ResetAfter, a.SilentTaintKey)
}

// Rules returns the arguments that decide verdicts, with defaults for those that are absent.
func (a *Args) Rules() verdict.Rules {
	a = a.DeepCopy()
	setDefaults(a)
	rules := verdict.Rules{
		EvictAfter:        a.EvictAfter.Duration,
		ForceRemoveAfter:  a.ForceRemoveAfter.Duration,
		ForceRemove:       a.ForceRemove,
		MaxNotReadyNodes:  *a.MaxNotReadyNodes,
		Cooldown:          a.Cooldown.Duration,
		ForgetAfter:       ptr.Deref(a.ForgetAfter, metav1.Duration{}).Duration,
		FencedTaints:      a.FencedTaints,
		TaintOutOfService: a.TaintOutOfService,
		RemoveFinalizers:  a.RemoveFinalizers,
		SilentAfter:       ptr.Deref(a.SilentAfter, metav1.Duration{}).Duration,
		SkipTaintWait:     !*a.WaitForTaint,
	}
	if a.LiveEvictAfter != nil {
		rules.LiveEvictAfter = &a.LiveEvictAfter.Duration
	}
	for _, owner := range slices.Concat(a.ReplaceableOwners, a.ExtraReplaceableOwners) {
		rules.ReplaceableOwners = append(rules.ReplaceableOwners, schema.ParseGroupKind(owner))
	}
	return rules
}
