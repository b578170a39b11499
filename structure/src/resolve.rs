//! Follows a path to the module that it draws on.

use crate::modules::{Mention, ModulePath, Modules};

/// The first module on the way to what `user` mentions that is neither `user` nor above it.
///
/// So the re-exports of a parent are seen through. Those of any other module are that module's own imports.
pub fn provider(modules: &Modules, user: &ModulePath, mention: &Mention) -> Option<ModulePath> {
    let mut search = Search { modules, open: Vec::new() };
    let route = search.follow(user, &mention.path, mention.is_import)?;
    route.through.into_iter().find(|module| !user.starts_with(module))
}

struct Route {
    through: Vec<ModulePath>,
    /// Where the route ends, if that is a module of this crate.
    module: Option<ModulePath>,
}

struct Search<'a> {
    modules: &'a Modules,
    /// The names being looked up, since imports can lead back to themselves.
    open: Vec<(ModulePath, String)>,
}

impl Search<'_> {
    /// `None` if the path starts outside the crate, or at a local name.
    fn follow(&mut self, from: &ModulePath, path: &[String], may_be_module: bool) -> Option<Route> {
        let mut route = Route { through: Vec::new(), module: Some(from.clone()) };
        for (at, name) in path.iter().enumerate() {
            let Some(here) = route.module.take() else { break };
            match name.as_str() {
                "crate" => route.module = Some(Vec::new()),
                "self" => route.module = Some(here),
                "super" => route.module = Some(here.split_last()?.1.to_vec()),
                _ => match self.look_up(&here, name, from, may_be_module || at + 1 < path.len()) {
                    Some(rest) => {
                        route.through.extend(rest.through);
                        route.module = rest.module;
                    }
                    None if at == 0 => return None,
                    // A macro may have defined it.
                    None => {}
                },
            }
        }
        Some(route)
    }

    fn look_up(
        &mut self,
        here: &ModulePath,
        name: &str,
        asker: &ModulePath,
        may_be_module: bool,
    ) -> Option<Route> {
        let child = [&here[..], &[name.to_owned()]].concat();
        if may_be_module && self.modules.contains_key(&child) {
            return Some(Route { through: vec![child.clone()], module: Some(child) });
        }
        let sees_private = asker.starts_with(here);
        if self.modules[here].items.get(name).is_some_and(|public| *public || sees_private) {
            return Some(Route { through: Vec::new(), module: None });
        }
        let key = (here.clone(), name.to_owned());
        if self.open.contains(&key) {
            return None;
        }
        self.open.push(key);
        let route = self.look_in_imports(here, name, sees_private, may_be_module);
        self.open.pop();
        route
    }

    fn look_in_imports(
        &mut self,
        here: &ModulePath,
        name: &str,
        sees_private: bool,
        may_be_module: bool,
    ) -> Option<Route> {
        let imports = &self.modules[here].imports;
        let visible = || imports.iter().filter(|import| import.public || sees_private);
        if let Some(import) = visible().find(|import| import.name.as_deref() == Some(name)) {
            let foreign = Route { through: Vec::new(), module: None };
            return Some(self.follow(here, &import.path, may_be_module).unwrap_or(foreign));
        }
        visible().filter(|import| import.name.is_none()).find_map(|glob| {
            let source = self.follow(here, &glob.path, true)?;
            let rest = self.look_up(&source.module?, name, here, may_be_module)?;
            Some(Route { through: [source.through, rest.through].concat(), module: rest.module })
        })
    }
}
