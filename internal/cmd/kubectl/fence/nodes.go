package fence

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"lifeboat.dev/lifeboat/internal/cmd/kubectl/connection"
	"lifeboat.dev/lifeboat/internal/cmd/kubectl/nodeargs"
)

// connectToNodes returns the names of the nodes that a command is to change.
func connectToNodes(ctx context.Context, factory connection.Factory, args []string, selector string) (*connection.Connection, []string, error) {
	selection, err := nodeargs.Parse(args, selector)
	if err != nil {
		return nil, nil, err
	}
	if !selection.Given() {
		return nil, nil, errors.New("name at least one node, or give --selector")
	}
	c, err := factory.Connect()
	if err != nil || selection.Selector == nil {
		return c, selection.Names, err
	}
	all, err := c.Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := selection.Among(all.Items)
	for _, node := range nodes {
		selection.Names = append(selection.Names, node.Name)
	}
	return c, slices.Sorted(slices.Values(selection.Names)), err
}

func existingNode(ctx context.Context, c *connection.Connection, name string) (*corev1.Node, error) {
	node, err := c.Node(ctx, name)
	if err == nil && node == nil {
		return nil, fmt.Errorf("node %q was not found", name)
	}
	return node, err
}
