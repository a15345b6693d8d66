package simulate

import (
	"cmp"
	"fmt"
	"iter"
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

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/blocker"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/recovery/plan"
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

func never(reason, detail, setting string) replacement {
	return replacement{NeedsPerson: true, Reason: reason, Detail: text.Clean(detail), Setting: setting}
}

// replacements adds to the course of a lost pod what else its replacement waits for.
type replacements struct {
	volumes *blocker.Volumes
	quotas  *blocker.Quotas
	nodes   []*corev1.Node
	now     time.Time
	// singlePasses is set if the descheduler is a CronJob.
	singlePasses bool
}

// of yields the replacement of each of the pods that one failure loses.
func (f replacements) of(losses []plan.Loss, failing []*corev1.Node) iter.Seq2[int, replacement] {
	lost := sets.New(failing...)
	survivors := slices.DeleteFunc(slices.Clone(f.nodes), func(node *corev1.Node) bool { return lost.Has(node) || verdict.IsDown(node) })
	pods := make([]*corev1.Pod, len(losses))
	lostOf := map[*batchv1.Job]int32{}
	for i := range losses {
		pods[i] = losses[i].Pod
		lostOf[losses[i].Job]++
	}
	full := f.quotas.TooFullFor(pods)
	return func(yield func(int, replacement) bool) {
		for i := range losses {
			r, nowhere := f.nowhereToRun(losses[i].Pod, survivors)
			if job := losses[i].Job; job != nil && workload.FailsJob(job, lostOf[job]) {
				r = never("JobFails", "its Job counts the lost pod as a failure, and does not try again", "have its podFailurePolicy ignore DisruptionTarget")
			} else if !nowhere {
				r = f.afterCourse(&losses[i], full[losses[i].Pod])
			}
			if !yield(i, r) {
				return
			}
		}
	}
}

func (f replacements) nowhereToRun(pod *corev1.Pod, survivors []*corev1.Node) (replacement, bool) {
	if _, owned := workload.Of(pod); !owned {
		return never("NoOwner", "the pod has no owner, so nothing replaces it", "run it under a Deployment or a Job"), true
	}
	volumes := f.volumes.ClaimedBy(pod)
	for _, volume := range volumes {
		if !blocker.UsableOnAny(volume, survivors) {
			return never("LocalVolume", blocker.LocalVolume(volume).Message, "use storage that other nodes can reach"), true
		}
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	if !slices.ContainsFunc(survivors, func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node) // A term that cannot be parsed matches nothing.
		return matches && admits(node, pod) && !slices.ContainsFunc(volumes, func(volume *corev1.PersistentVolume) bool {
			return !blocker.UsableOnAny(volume, []*corev1.Node{node})
		})
	}) {
		return never("NoNode", "every other node is cordoned, has a taint that it does not tolerate, or does not match its nodeSelector, node affinity or volumes", "add a node that it can run on"), true
	}
	return replacement{}, false
}

// admits reports whether neither a cordon nor a taint keeps a pod off a node.
func admits(node *corev1.Node, pod *corev1.Pod) bool {
	_, untolerated := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	}, true)
	return !untolerated && !node.Spec.Unschedulable
}

// afterCourse takes a quota that has no room for the replacement, if there is one.
func (f replacements) afterCourse(loss *plan.Loss, quota blocker.Blocker) replacement {
	pod, attached := loss.Pod, f.volumes.AttachedSingleWriters(loss.Pod)
	ownerWaits := !workload.ReplacesTerminating(pod, loss.Job) || len(attached) > 0
	needsRemoval := ownerWaits || quota.Kind != ""

	step := loss.Eviction
	if needsRemoval && !step.At.IsZero() && !loss.Removal.At.Equal(step.At) {
		step = loss.Removal
	}
	r := waitFor(step, loss)
	// A CronJob's removal can come later than the eviction with no verdict to wait for.
	if step.Profile == nil && loss.Eviction.Profile != nil {
		r = waitFor(loss.Eviction, loss)
	}
	if r.Reason == nodeFailure && f.singlePasses {
		r.Detail, r.Setting = "Kubernetes must first mark the node down, and the CronJob must run", "set the chart's kind: Deployment"
	}
	if quota.Kind != "" && step == loss.Removal && !ownerWaits {
		r.Reason, r.Detail = quota.Kind, quota.Message+"; "+r.Detail
		if end := chargeEnds(loss, quota); !end.IsZero() && (step.At.IsZero() || end.Before(step.At)) {
			step.At, r.Detail = end, r.Detail+"; Kubernetes stops charging it at a recount after its grace period"
		}
	}
	if step.At.IsZero() {
		return never(r.Reason, r.Detail, r.Setting)
	}
	if finalizers := rulesOf(step.Profile).LastingFinalizers(pod); len(finalizers) > 0 && (ownerWaits && workload.KeepsData(pod) || quota.CountsObjects) {
		return never("Finalizer", fmt.Sprintf("the pod's object stays until its finalizers %v are gone", finalizers), "add them to removeFinalizers")
	}
	after := step.At.Sub(f.now)
	if len(attached) > 0 {
		after += forceDetachAfter
		r = replacement{Reason: "Volume", Detail: blocker.AttachedVolumes(pod.Spec.NodeName, attached).Message, Setting: "fence the node"}
	}
	r.AfterSeconds, r.Detail = new(int64(after.Round(time.Second).Seconds())), text.Clean(r.Detail)
	return r
}

// chargeEnds returns when a ResourceQuota has stopped charging an evicted pod that nobody removes, or zero.
// Kubernetes adds the grace period to a deletionTimestamp that includes it already.
func chargeEnds(loss *plan.Loss, quota blocker.Blocker) time.Time {
	const recountInterval = 5 * time.Minute
	if quota.Kind != "ResourceQuota" || quota.CountsObjects || loss.Eviction.At.IsZero() {
		return time.Time{}
	}
	grace := time.Duration(ptr.Deref(loss.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)) * time.Second
	return loss.Eviction.At.Add(grace).Add(grace).Add(recountInterval)
}

// waitFor says what a step waits for last.
func waitFor(step plan.Step, loss *plan.Loss) replacement {
	if step.Profile == nil {
		return replacement{Reason: string(dryrun.OutOfScope), Detail: "no profile of the policy covers it", Setting: "widen the policy's selectors"}
	}
	reason := step.Wait.Reason
	r := replacement{Reason: string(reason), Detail: step.Wait.Detail, Setting: settings[reason]}
	switch rules := step.Profile.Rules; {
	case reason == verdict.Exclusive && !workload.KeepsData(loss.Pod):
		r.Setting = "annotate it " + verdict.ForceRemoveAnnotation + "=true"
	case reason == verdict.EvictionBlocked:
		r.Setting = budgetSetting(loss, rules)
	case reason != verdict.NodeReady && reason != verdict.NodeSilent:
	case rules.SilentAfter > 0:
		r.Reason, r.Detail = nodeFailure, "the node must first be found silent or down"
	default:
		r.Reason, r.Detail, r.Setting = nodeFailure, "Kubernetes must first mark the node down", "set silentAfter"
		if !rules.SkipTaintWait {
			r.Setting += ", and waitForTaint: false"
		}
	}
	return r
}

func budgetSetting(loss *plan.Loss, rules verdict.Rules) string {
	const usualToleration = 5 * time.Minute
	setting := "set unhealthyPodEvictionPolicy: AlwaysAllow"
	switch {
	case len(loss.Budgets) > 1:
		setting = "keep only one of its budgets"
	case loss.RefusedWhileReady: // That policy is only for pods that are not Ready.
		setting = "let its budget allow more disruptions"
	}
	if loss.ByKubernetes && rules.EvictAfter >= usualToleration {
		setting += ", and lower evictAfter"
	}
	return setting
}

// settings has the one change that ends each wait.
var settings = map[verdict.Reason]string{
	verdict.WaitingToEvict:       "lower evictAfter",
	verdict.WaitingForTaint:      "set waitForTaint: false",
	verdict.WaitingForToleration: "lower its tolerationSeconds",
	verdict.WaitingToRemove:      "lower forceRemoveAfter",
	verdict.NodeHeld:             "take " + verdict.HoldAnnotation + " off the node",
	verdict.BrakeEngaged:         "raise maxNotReadyNodes",
	verdict.ToleratesTaint:       "give its toleration a tolerationSeconds",
	verdict.EvictorProtected:     "lift DefaultEvictor's protection",
	verdict.Exclusive:            "fence the node, or have that automated",
	verdict.OptedOut:             "take " + verdict.ForceRemoveAnnotation + " off",
	verdict.RemovalDisabled:      "set forceRemove: Replaceable",
	verdict.EvictionLimit:        "raise the maxNoOfPodsToEvict limit",
}

// rulesOf takes nil for no profile.
func rulesOf(profile *plan.Profile) verdict.Rules {
	if profile == nil {
		return verdict.Rules{}
	}
	return profile.Rules
}
