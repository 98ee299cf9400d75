//! Clients for services other than models: GitHub, MCP servers and ACP agents.

mod acp;
mod child;
mod github;
pub mod lines;
mod mcp;

pub use acp::{AcpAgent, AcpCall, AcpKind};
pub use child::end_family;
pub use github::{GitHub, Page};
pub use mcp::{McpPool, McpServers, McpTool, transport as mcp_transport};
