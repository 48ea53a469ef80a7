//! The tables, functions and settings that DataFusion plans with.

use std::collections::BTreeMap;
use std::iter;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DataFusionError, Result, TableReference};
use datafusion_expr::planner::{ContextProvider, ExprPlanner};
use datafusion_expr::{AggregateUDF, LogicalTableSource, ScalarUDF, TableSource, WindowUDF};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_sql::planner::{ParserOptions, SqlToRel};

use super::clock::{Clock, UTC};
use crate::error::unknown;
use crate::table::Table;

pub(super) struct Catalog<'a> {
    tables: &'a [Table],
    functions: BTreeMap<String, Arc<ScalarUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    pub(super) options: Arc<ConfigOptions>,
}

impl<'a> Catalog<'a> {
    pub(super) fn empty() -> Self {
        let mut options = ConfigOptions::default();
        options.execution.time_zone = Some(UTC.to_owned());
        let options = Arc::new(options);
        Self { tables: &[], functions: BTreeMap::new(), planners: Vec::new(), options }
    }

    pub(super) fn with_functions(tables: &'a [Table], clock: &Clock) -> Self {
        let mut functions = BTreeMap::new();
        let all = datafusion_functions::all_default_functions()
            .into_iter()
            .chain(datafusion_functions_nested::all_default_nested_functions())
            .chain(clock.functions().map(Arc::new));
        for function in all {
            let names = iter::once(function.name().to_owned()).chain(function.aliases().to_vec());
            functions.extend(names.map(|name| (name, Arc::clone(&function))));
        }
        let planners: Vec<Arc<dyn ExprPlanner>> = vec![
            Arc::new(CoreFunctionPlanner::default()),
            Arc::new(NestedFunctionPlanner),
            Arc::new(FieldAccessPlanner),
            Arc::new(DatetimeFunctionPlanner),
            Arc::new(UnicodeFunctionPlanner),
        ];
        Self { tables, functions, planners, ..Self::empty() }
    }

    pub(super) fn planner(&self) -> SqlToRel<'_, Self> {
        // A column's name is a JSON key, in which case matters.
        let options = ParserOptions::new()
            .with_enable_ident_normalization(false)
            .with_map_string_types_to_utf8view(false);
        SqlToRel::new_with_options(self, options)
    }
}

impl ContextProvider for Catalog<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let is_named = |table: &&Table| name.schema().is_none() && table.name == name.table();
        let Some(table) = self.tables.iter().find(is_named) else {
            let known = self.tables.iter().map(|table| table.name.as_str());
            return Err(DataFusionError::Plan(
                unknown("table", &name.to_string(), known).to_string(),
            ));
        };
        Ok(Arc::new(LogicalTableSource::new(Arc::new(table.schema()))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.functions.get(name).cloned()
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.functions.keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
