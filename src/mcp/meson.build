mcp = library
