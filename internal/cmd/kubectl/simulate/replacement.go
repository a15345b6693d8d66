package simulate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-logr/logr"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"lifeboat.dev/lifeboat/internal/advice"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/blocker"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/forecast"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/internal/workload"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// forceDetachAfter is how long Kubernetes leaves a volume attached to a down node after its pod is gone.
const forceDetachAfter = 6 * time.Minute

// nodeFailure is the reason for a pod that waits only for its node to be found silent or down.
const nodeFailure = "NodeFailure"

// replacement is when a lost pod's replacement would start, and what decides that.
type replacement struct {
	// AfterSeconds counts from the failure. It is absent if NeedsPerson is set.
	AfterSeconds *int64 `json:"afterSeconds,omitempty"`
	NeedsPerson  bool   `json:"needsPerson"`
	// Reason is that of a verdict, or NodeFailure, NoOwner, JobFails, NoNode, LocalVolume, Volume, Finalizer, ResourceQuota or SchedulingQuota.
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// Setting is the one change that would bring the replacement sooner, if there is one.
	Setting string `json:"setting,omitempty"`
}

// compare puts the worse one first.
func (r replacement) compare(other replacement) int {
	return cmp.Compare(ptr.Deref(other.AfterSeconds, math.MaxInt64), ptr.Deref(r.AfterSeconds, math.MaxInt64))
}

func needsPerson(reason, detail, setting string) replacement {
	return replacement{NeedsPerson: true, Reason: reason, Detail: text.Clean(detail), Setting: setting}
}

// estimator works out when the replacement of a lost pod starts, from when the pod is evicted
// and removed and from the volumes, quotas and nodes that the replacement needs.
type estimator struct {
	volumes *blocker.Volumes
	quotas  *blocker.Quotas
	nodes   []*corev1.Node
	now     time.Time
	// singlePasses is set if the descheduler is a CronJob.
	singlePasses bool
	// byLabel is set if a profile covers the pods that ask for fast recovery by their label.
	byLabel bool
}

// estimate returns the replacement of each pod that is lost when some nodes fail together, in the order of losses.
func (e estimator) estimate(losses []forecast.Loss, failing []*corev1.Node) []replacement {
	lost := sets.New(failing...)
	survivors := slices.DeleteFunc(slices.Clone(e.nodes), func(node *corev1.Node) bool { return lost.Has(node) || verdict.IsDown(node) })
	pods := make([]*corev1.Pod, len(losses))
	lostPerJob := map[*batchv1.Job]int32{}
	for i := range losses {
		pods[i] = losses[i].Pod
		lostPerJob[losses[i].Job]++
	}
	fullQuotas := e.quotas.TooFullFor(pods)
	estimates := make([]replacement, len(losses))
	for i := range losses {
		loss := &losses[i]
		r, cannotRun := e.nowhereToRun(loss.Pod, survivors)
		switch failsJob := loss.Job != nil && workload.FailsJob(loss.Job, lostPerJob[loss.Job]); {
		case failsJob && workload.OperatorOf(loss.Pod).RestartsJob:
			r = needsPerson("JobFails", "the lost pod fails its Job, and it runs again only if its JobSet has restarts left, which is not read here", advice.SettingForJobSet)
		case failsJob:
			r = needsPerson("JobFails", "its Job counts the lost pod as a failure, and does not try again", advice.SettingForJobFailure)
		case !cannotRun:
			r = e.estimateStart(loss, fullQuotas[loss.Pod])
		}
		estimates[i] = r
	}
	return estimates
}

// nowhereToRun reports whether a pod would not be replaced or has no node left to run on, and if so says why.
func (e estimator) nowhereToRun(pod *corev1.Pod, survivors []*corev1.Node) (replacement, bool) {
	if _, owned := workload.Of(pod); !owned {
		return needsPerson("NoOwner", "the pod has no owner, so nothing replaces it", advice.SettingForNoOwner), true
	}
	volumes := e.volumes.ClaimedBy(pod)
	for _, volume := range volumes {
		if !blocker.UsableOnAny(volume, survivors) {
			return needsPerson("LocalVolume", blocker.LocalVolume(volume).Message, advice.SettingForLocalVolume), true
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	fits := func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // A term that cannot be parsed matches nothing.
		return matches && schedulableOn(pod, node) && !slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
			return !blocker.UsableOnAny(volume, []*corev1.Node{node})
		})
	}
	if !slices.ContainsFunc(survivors, fits) {
		return needsPerson("NoNode", "every other node is cordoned, has a taint that it does not tolerate, or does not match its nodeSelector, node affinity or volumes", advice.SettingForNoNode), true
	}
	return replacement{}, false
}

// schedulableOn reports whether neither a cordon nor a taint keeps a pod off a node.
func schedulableOn(pod *corev1.Pod, node *corev1.Node) bool {
	_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return !untolerated && !node.Spec.Unschedulable
}

// estimateStart is for a replacement that has a node to run on. The quota is one that has no room for it, or the zero value.
func (e estimator) estimateStart(loss *forecast.Loss, quota blocker.Blocker) replacement {
	pod, attached := loss.Pod, e.volumes.AttachedSingleWriters(loss.Pod)
	ownerWaits := !workload.ReplacesTerminating(pod, loss.Job) || len(attached) > 0
	needsRemoval := ownerWaits || quota.Kind != ""

	step := loss.Eviction
	if needsRemoval && !step.At.IsZero() && !loss.Removal.At.Equal(step.At) {
		step = loss.Removal
	}
	r := e.lastWait(step, loss)
	// A CronJob's removal can come later than the eviction with no verdict to wait for.
	if step.Profile == nil && loss.Eviction.Profile != nil {
		r = e.lastWait(loss.Eviction, loss)
	}
	if r.Reason == nodeFailure && e.singlePasses {
		r.Detail, r.Setting = "Kubernetes must first mark the node down, and the CronJob must run", advice.SettingForSinglePasses
	}
	if quota.Kind != "" && step == loss.Removal && !ownerWaits {
		r.Reason, r.Detail = quota.Kind, quota.Message+"; "+r.Detail
		if end := chargeEnds(loss, quota); !end.IsZero() && (step.At.IsZero() || end.Before(step.At)) {
			step.At, r.Detail = end, r.Detail+"; Kubernetes stops charging it at a recount after its grace period"
		}
	}
	if step.At.IsZero() {
		return needsPerson(r.Reason, r.Detail, r.Setting)
	}
	if finalizers := rulesOf(step.Profile).LastingFinalizers(pod); len(finalizers) > 0 && (ownerWaits && (workload.KeepsName(pod) || workload.KeepsData(pod)) || quota.CountsObjects) {
		return needsPerson("Finalizer", fmt.Sprintf("the pod's object stays until its finalizers %v are gone", finalizers), advice.SettingForFinalizers)
	}
	after := step.At.Sub(e.now)
	if len(attached) > 0 {
		after += forceDetachAfter
		r = replacement{Reason: "Volume", Detail: blocker.AttachedVolumes(pod.Spec.NodeName, attached).Message, Setting: advice.SettingForVolume}
	}
	r.AfterSeconds, r.Detail = new(int64(after.Round(time.Second).Seconds())), text.Clean(r.Detail)
	return r
}

// chargeEnds returns when a ResourceQuota has stopped charging an evicted pod that nobody removes, or zero.
// Kubernetes adds the grace period to a deletionTimestamp that includes it already.
func chargeEnds(loss *forecast.Loss, quota blocker.Blocker) time.Time {
	const recountInterval = 5 * time.Minute
	if quota.Kind != "ResourceQuota" || quota.CountsObjects || loss.Eviction.At.IsZero() {
		return time.Time{}
	}
	grace := time.Duration(ptr.Deref(loss.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	return loss.Eviction.At.Add(grace).Add(grace).Add(recountInterval)
}

// lastWait returns the last thing that an eviction or removal waits for, with no time set.
func (e estimator) lastWait(step forecast.Step, loss *forecast.Loss) replacement {
	if step.Profile == nil {
		return replacement{Reason: string(dryrun.OutOfScope), Detail: "no profile of the policy covers it", Setting: advice.SettingForOutOfScope}
	}
	reason, rules := step.Wait.Reason, step.Profile.Rules
	r := replacement{Reason: string(reason), Detail: step.Wait.Detail, Setting: advice.Setting(loss.Pod, reason, rules)}
	waitsForTimer := reason == verdict.WaitingToEvict || reason == verdict.WaitingForTaint || reason == verdict.WaitingToRemove
	switch {
	case reason == verdict.EvictionBlocked:
		r.Setting = advice.BudgetRefusal{Budgets: len(loss.Budgets), WhileReady: loss.RefusedWhileReady, KubernetesEvicts: loss.ByKubernetes}.Setting(rules)
	case waitsForTimer && !loss.Removal.At.IsZero() && !step.Profile.Fast && rules.SilentAfter == 0:
		r.Setting = cmp.Or(advice.SettingForSpeed(loss.Pod, e.byLabel), r.Setting)
	case waitsForTimer && step.Profile.Fast && loss.Removal.Wait.Reason.Group() == verdict.GroupProtected:
		// It is that protection which keeps the pod from going early.
		r.Setting = advice.Setting(loss.Pod, loss.Removal.Wait.Reason, rules)
	case reason != verdict.NodeReady && reason != verdict.NodeSilent:
	case rules.SilentAfter > 0:
		r.Reason, r.Detail = nodeFailure, "the node must first be found silent or down"
	default:
		r.Reason, r.Detail = nodeFailure, "Kubernetes must first mark the node down"
	}
	return r
}

// rulesOf returns a profile's rules, or none if the profile is nil.
func rulesOf(profile *judge.Profile) verdict.Rules {
	if profile == nil {
		return verdict.Rules{}
	}
	return profile.Rules
}
