//! A file's graphs.

use warpwright_io::InputError;
use warpwright_io::toml_item::{Item, Keys, Table};

use super::{Named, Names, tasks};
use crate::workload::graph::NodeOptions;
use crate::workload::{Graph, NodeGpu};

const KEYS: Keys = Keys::of("graph key", &["nodes", "gpu", "order", "variation", "seed"]);

fn gpu(table: Table, gpus: usize) -> Result<NodeGpu, InputError> {
    let read = |item: &Item| match item.text() {
        Ok("auto") => Ok(NodeGpu::Auto),
        _ => (item.integer(0..=gpus - 1).map(NodeGpu::Fixed))
            .map_err(|_| item.must_be(format!("\"auto\", or a GPU's number up to {}", gpus - 1))),
    };
    Ok(table.optional("gpu", read)?.unwrap_or_default())
}

pub(super) fn read(item: &Item, names: &Names, gpus: usize) -> Result<Graph, InputError> {
    let table = item.table()?;
    KEYS.check(table.items)?;
    let mut graph = Graph::new(&item.key);
    (graph.label.place, graph.gpu) = (item.key_place.clone(), gpu(table, gpus)?);
    let orders = Named::new("order", [("submission", false), ("critical_path", true)]);
    if table.optional("order", |item| orders.get(item))? == Some(true) {
        graph.critical_path_first();
    }
    let variation = table.optional("variation", |item| match item.number()? {
        fraction @ 0.0..=1.0 => Ok(fraction),
        _ => Err(item.must_be("from 0 to 1")),
    })?;
    let seed = table.optional("seed", |item| item.integer(0..=u64::MAX))?;
    graph.vary(variation.unwrap_or(0.0), seed.unwrap_or(0));

    let (mut nodes, mut edges) = (Named::new("node", []), Vec::new());
    for item in table.required("nodes")?.list()? {
        let table = item.table().map_err(|_| item.must_be("a list of tables"))?;
        let verb = tasks::verb(table, &tasks::FORMS, |_| {
            &["name", "id", "after", "estimate", "gpu", "output_bytes"]
        })?;
        let options = NodeOptions {
            estimate: table.optional("estimate", Item::time)?,
            gpu: gpu(table, gpus)?,
            output_bytes: tasks::bytes(table, "output_bytes")?.unwrap_or(0),
        };
        let node = graph.add_task(tasks::read(verb, table, names)?, options);
        // Nodes may share a name, as long as nothing waits for one of them.
        let name = table.get("id").or(table.get("name")).unwrap_or(verb).text()?;
        nodes.things.entry(name).and_modify(|known| *known = None).or_insert(Some(node));
        let firsts = table.optional("after", Item::list)?.unwrap_or_default();
        edges.extend(firsts.iter().map(|first| (first, node)));
    }
    for (item, then) in edges {
        let ambiguous = || {
            let error = item.place.error("more than one node has this name");
            error.help("give each a `name` or an `id` of its own")
        };
        graph.add_edge(nodes.get(item)?.ok_or_else(ambiguous)?, then, item.place.clone());
    }
    Ok(graph)
}
