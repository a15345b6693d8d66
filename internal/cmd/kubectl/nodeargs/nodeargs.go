// Package nodeargs parses and completes the nodes on a command line.
package nodeargs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selection is the nodes that a command line names, or selects with -l.
type Selection struct {
	// Names has no duplicates. It is empty if there is a Selector.
	Names []string
	// Selector is nil unless -l was given.
	Selector labels.Selector
}

// AddSelectorFlag adds -l to a command.
func AddSelectorFlag(cmd *cobra.Command, selector *string) {
	cmd.Flags().StringVarP(selector, "selector", "l", "", "Choose the nodes by their labels, such as topology.kubernetes.io/zone=a.")
}

// Parse reads the arguments, each NAME or node/NAME as kubectl prints them, and the value of -l.
func Parse(args []string, selector string) (selection Selection, err error) {
	for _, arg := range args {
		kind, name, hasKind := strings.Cut(arg, "/")
		if !hasKind {
			kind, name = "node", arg
		}
		if !slices.Contains([]string{"node", "nodes", "no"}, strings.ToLower(kind)) || name == "" {
			return selection, fmt.Errorf("%q is not a node; write NAME or node/NAME", arg)
		}
		if !slices.Contains(selection.Names, name) {
			selection.Names = append(selection.Names, name)
		}
	}
	if selector == "" {
		return selection, nil
	}
	if len(args) > 0 {
		return selection, errors.New("name nodes or give --selector, not both")
	}
	selection.Selector, err = labels.Parse(selector)
	if err != nil {
		return selection, fmt.Errorf("--selector: %w", err)
	}
	if selection.Selector.Empty() {
		return selection, errors.New("--selector is blank, and would choose every node")
	}
	return selection, nil
}

// Given reports whether the command line has any names or a selector.
func (s Selection) Given() bool { return len(s.Names) > 0 || s.Selector != nil }

// Has reports whether a node is selected. Every node is if no selection was given.
func (s Selection) Has(node *corev1.Node) bool {
	if s.Selector != nil {
		return s.Selector.Matches(labels.Set(node.Labels))
	}
	return len(s.Names) == 0 || slices.Contains(s.Names, node.Name)
}

// Among returns the selected nodes. A name that is not among them, or a selector that matches none, is an error.
func (s Selection) Among(all []*corev1.Node) ([]*corev1.Node, error) {
	selected := slices.DeleteFunc(slices.Clone(all), func(node *corev1.Node) bool { return !s.Has(node) })
	for _, name := range s.Names {
		if !slices.ContainsFunc(selected, func(node *corev1.Node) bool { return node.Name == name }) {
			return nil, fmt.Errorf("node %q was not found", name)
		}
	}
	if s.Selector != nil && len(selected) == 0 {
		return nil, fmt.Errorf("no node matches %s", s.Selector)
	}
	return selected, nil
}
