package kubectl

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/apicall"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// previewFence shows a dry run on the cluster as it would be with the fence.
func (a *app) previewFence(ctx context.Context, c *cluster, name string) error {
	p, source, err := a.findPolicy(ctx, c)
	if err != nil {
		return err
	}
	s, err := takeSnapshot(ctx, c, "")
	if err != nil {
		return err
	}
	node, now := s.find(name), a.clock.Now()
	if node.Node == nil {
		return fmt.Errorf("not fenced: node %s is no longer down", name)
	}
	if err := cmp.Or(node.leaseErr, node.podsErr); err != nil {
		return fmt.Errorf("not fenced, as what would be removed is not known: %w", err)
	}
	node.Spec.Taints = verdict.Fence(node.Spec.Taints, now)
	f := a.forecast(ctx, c, p, s)

	a.say("Policy: %s", source)
	a.say("")
	if len(node.pods) == 0 {
		a.say("Node %s has no pods.", name)
	} else {
		a.table(0, []string{"NAMESPACE", "POD", "STATE", "ONCE-FENCED"}, fenceRows(ctx, c, node, f, now))
	}
	a.section(partialHeading, c.warnings)
	a.say("")
	return nil
}

func fenceRows(ctx context.Context, c *cluster, node *downNode, f *forecast, now time.Time) [][]string {
	unfenced := verdict.Rules{}.Node(node.Node, node.lease, now)
	namespaces := map[string]*corev1.Namespace{}
	var rows [][]string
	for _, pod := range node.pods {
		if _, found := namespaces[pod.Namespace]; !found {
			var err error
			if namespaces[pod.Namespace], err = apicall.Get(ctx, c.Caller, c.Client.CoreV1().Namespaces().Get, pod.Namespace); err != nil {
				c.warn("whether namespace %s has opted out is not known: %v", pod.Namespace, err)
			}
		}
		f.warnOf(c, pod)
		facts := verdict.Facts{Pod: pod, Namespace: namespaces[pod.Namespace]}
		rows = append(rows, []string{pod.Namespace, pod.Name, trueState(pod), fate(facts, f.pods[pod.UID], unfenced)})
	}
	return rows
}

// fate says what a fence does to a pod, and what it overrides to do so.
func fate(facts verdict.Facts, judged judgedPod, unfenced verdict.Node) string {
	pod, words := facts.Pod, []string{"removed once Kubernetes evicts it"}
	switch {
	case pod.DeletionTimestamp != nil:
		words[0] = "removed"
	case judged.Pod != nil && judged.Verdict.Action == verdict.Evict:
		words[0] = "evicted and removed"
	case verdict.Stays(pod, unfenced):
		return "stays"
	}
	if _, others := judged.rules.Finalizers(pod); len(others) > 0 && !isOnlyJobTracking(others) {
		words = append(words, "once the finalizer "+strings.Join(others, ", ")+" is gone")
	}
	// Where no profile has looked into the pod, only its annotations can be judged.
	rules := verdict.Rules{ForceRemove: verdict.All}
	if judged.Pod != nil && judged.Err == nil && !unfenced.Held {
		rules, facts = judged.rules, judged.Facts
	} else {
		words = append(words, "although Lifeboat itself would leave it")
	}
	if protection, why := rules.Protection(facts, unfenced); protection != "" {
		words = append(words, "although "+why)
	}
	return strings.Join(words, ", ")
}
