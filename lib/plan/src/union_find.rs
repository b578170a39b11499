/// Disjoint sets of nodes, each known by its first.
pub(crate) struct UnionFind(Vec<usize>);

impl UnionFind {
    pub fn new(nodes: usize) -> Self {
        Self((0..nodes).collect())
    }

    pub fn first(&self, mut node: usize) -> usize {
        while self.0[node] != node {
            node = self.0[node];
        }
        node
    }

    pub fn unite(&mut self, one: usize, other: usize) {
        let (one, other) = (self.first(one), self.first(other));
        self.0[one.max(other)] = one.min(other);
    }
}
