# For objects that name no namespace.
namespace: nim
