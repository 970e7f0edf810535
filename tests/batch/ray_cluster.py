"""Prints the address of a new Ray with a head and two worker nodes, and keeps it up until stdin closes."""

import sys

from tinyinfer.batch.on_ray import without_reporting

if __name__ == "__main__":
    with without_reporting():
        from ray.cluster_utils import Cluster

        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
        for _ in range(2):
            cluster.add_node(num_cpus=1)
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
