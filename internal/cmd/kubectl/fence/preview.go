package fence

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cluster"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/dryrun"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/installation"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/output"
	"lifeboat.dev/lifeboat/internal/judge"
	"lifeboat.dev/lifeboat/internal/text"
	"lifeboat.dev/lifeboat/pkg/verdict"
)

// fencedSource shows some nodes as they would be with the fence.
type fencedSource struct {
	cluster.API
	nodes []string
	now   time.Time
}

func (s fencedSource) Nodes(ctx context.Context) (cluster.List[*corev1.Node], error) {
	nodes, err := s.API.Nodes(ctx)
	for _, node := range nodes.Items {
		if slices.Contains(s.nodes, node.Name) {
			node.Spec.Taints = verdict.Fence(node.Spec.Taints, s.now)
		}
	}
	return nodes, err
}

// preview is what a fence would remove.
type preview struct {
	policy   installation.PolicySource
	nodes    []nodePreview
	warnings []string
}

type nodePreview struct {
	name string
	// rows has one row of the table for each pod.
	rows [][]string
	// ignoredBy names the profiles whose fencedTaints leave out Lifeboat's own.
	ignoredBy []string
}

// fetchPreview makes a dry run on the cluster as it would be with the fence.
func (o *options) fetchPreview(ctx context.Context, c *connection.Connection, names []string) (*preview, error) {
	p, source, err := installation.FindPolicy(ctx, c, o.policyFile)
	if err != nil {
		return nil, err
	}
	runner := dryrun.Runner{Connection: c, Clock: o.clock, Source: fencedSource{API: c.API, nodes: names, now: o.clock.Now()}}
	f, err := runner.Run(ctx, p)
	if err != nil {
		return nil, err
	}
	var nodes []*judge.Node
	for _, name := range names {
		node := f.Node(name)
		if node == nil || !verdict.IsDown(node.Object) {
			return nil, fmt.Errorf("not fenced: node %s is no longer down", name)
		}
		if err := node.Err(); err != nil {
			return nil, fmt.Errorf("not fenced, as what would be removed is not known: %w", err)
		}
		nodes = append(nodes, node)
	}

	result := &preview{policy: source}
	for _, node := range nodes {
		described := nodePreview{name: node.Object.Name, rows: fenceRows(ctx, c, node)}
		for _, view := range node.Views {
			if !slices.Contains(view.Profile.Rules.FencedTaints, verdict.FencedTaint) {
				described.ignoredBy = append(described.ignoredBy, view.Profile.Name)
			}
		}
		result.nodes = append(result.nodes, described)
	}
	result.warnings = c.Completeness().Warnings
	return result, nil
}

func (p *preview) print(out *output.Printer) {
	out.Line("Policy: %s", p.policy)
	for _, node := range p.nodes {
		out.Line("")
		if len(p.nodes) > 1 && len(node.rows) > 0 {
			out.Line("Node %s:", node.name)
		}
		if len(node.rows) == 0 {
			out.Line("Node %s has no pods.", node.name)
		} else {
			out.Table(0, []string{"NAMESPACE", "POD", "STATE", "ONCE-FENCED"}, node.rows)
		}
		for _, profile := range node.ignoredBy {
			out.Line("Warning: the fencedTaints of profile %s leave out %s, so that profile takes no notice of this fence.", text.Clean(profile), verdict.FencedTaint)
		}
	}
	out.Warnings(p.warnings)
	out.Line("")
}

func fenceRows(ctx context.Context, c *connection.Connection, node *judge.Node) [][]string {
	unfenced := verdict.Rules{}.Node(node.Object, node.Lease, node.Time)
	namespaces := map[string]*corev1.Namespace{}
	var rows [][]string
	for i := range node.Pods {
		pod := node.Pods[i].Pod
		if _, found := namespaces[pod.Namespace]; !found {
			namespace, err := c.Namespace(ctx, pod.Namespace)
			namespaces[pod.Namespace] = namespace
			if err != nil {
				c.Warn("whether namespace %s has opted out is not known: %v", pod.Namespace, err)
			}
		}
		c.WarnOf(node.Pods[i].Err)
		rows = append(rows, []string{pod.Namespace, pod.Name, dryrun.PodState(pod), onceFenced(&node.Pods[i], namespaces[pod.Namespace], unfenced)})
	}
	return rows
}

// onceFenced says what a fence does to a pod, and which protection it overrides.
func onceFenced(planned *judge.Pod, namespace *corev1.Namespace, unfenced verdict.Node) string {
	pod, words := planned.Pod, []string{"removed once Kubernetes evicts it"}
	switch {
	case pod.DeletionTimestamp != nil:
		words[0] = "removed"
	case planned.Verdict.Action == verdict.Evict:
		words[0] = "evicted and removed"
	case verdict.Stays(pod, unfenced):
		return "stays"
	}
	if finalizers := dryrun.RulesFor(planned).LastingFinalizers(pod); len(finalizers) > 0 {
		words = append(words, "once the finalizer "+strings.Join(finalizers, ", ")+" is gone")
	}
	// If no profile has gathered facts about the pod, only its annotations can be checked.
	rules, facts := verdict.Rules{ForceRemove: verdict.All}, verdict.Facts{Pod: pod, Namespace: namespace}
	if planned.View != nil && planned.Err == nil && !unfenced.Held {
		rules, facts = planned.Profile.Rules, planned.Facts
		if planned.Incomplete && rules.NeedsLookups(facts, unfenced) {
			return strings.Join(append(words, "although it may be exclusive"), ", ")
		}
	} else {
		words = append(words, "although Lifeboat itself would leave it")
	}
	if protection, why := rules.Protection(facts, unfenced); protection != "" {
		words = append(words, "although "+why)
	}
	return strings.Join(words, ", ")
}
