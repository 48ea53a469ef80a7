//! Renames parts of a query before it is planned.

use std::ops::ControlFlow;

use datafusion_expr::planner::ContextProvider;
use datafusion_sql::sqlparser::ast::{
    Expr, Ident, ObjectNamePart, Query, SelectItem, SetExpr, visit_expressions_mut,
};

use super::catalog::Catalog;

/// What the values that a query selects are known by.
#[derive(Clone, Copy)]
pub(crate) enum Naming {
    /// As they are written in it.
    Text,
    /// DataFusion wants distinct names, which `INSERT ... SELECT NULL, NULL` has no use for.
    Position,
}

pub(super) fn name_output(query: &mut Query, naming: Naming) {
    let select = match &mut *query.body {
        SetExpr::Select(select) => select,
        SetExpr::Query(inner) => return name_output(inner, naming),
        _ => return,
    };
    for (position, item) in select.projection.iter_mut().enumerate() {
        let (expr, name) = match (&*item, naming) {
            (SelectItem::UnnamedExpr(Expr::Identifier(name)), Naming::Text) => {
                (Expr::Identifier(name.clone()), name.value.clone())
            }
            (SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(path)), Naming::Text) => {
                (expr.clone(), path.last().map(|last| last.value.clone()).unwrap_or_default())
            }
            (SelectItem::UnnamedExpr(expr), Naming::Text) => (expr.clone(), expr.to_string()),
            (
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. },
                Naming::Position,
            ) => (expr.clone(), format!("#{position}")),
            _ => continue,
        };
        *item = SelectItem::ExprWithAlias { expr, alias: Ident::new(name) };
    }
}

/// Calls each function by its main name. DataFusion labels a call by any other with the text of its
/// arguments, labels and all, which doubles at each level of nesting.
pub(super) fn resolve_synonyms(query: &mut Query, catalog: &Catalog) {
    let _: ControlFlow<()> = visit_expressions_mut(query, |expr| {
        if let Expr::Function(call) = expr
            && let [ObjectNamePart::Identifier(name)] = &mut call.name.0[..]
            && let Some(function) = catalog.get_function_meta(&name.value.to_lowercase())
        {
            name.value = function.name().to_owned();
        }
        ControlFlow::Continue(())
    });
}
