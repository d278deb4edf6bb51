// The attributes of streams and kernel nodes. Most are hints, which are only checked and kept.
#include <algorithm>

#include "server/simulator/device/graphs/graph.hpp"

using namespace rgpu::cpu;

namespace {

// What a kernel that is captured takes from its stream.
bool suits_both(CUlaunchAttributeID id) {
  return id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW || id == CU_LAUNCH_ATTRIBUTE_PRIORITY ||
         id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP ||
         id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN ||
         id == CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING;
}

bool suits_a_stream(CUlaunchAttributeID id) {
  return suits_both(id) || id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY;
}

bool suits_a_node(CUlaunchAttributeID id) {
  return suits_both(id) || id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE ||
         id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
         id == CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE ||
         id == CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION ||
         id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE ||
         id == CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
}

void check(const CUaccessPolicyWindow& window) {
  require(window.hitRatio >= 0 && window.hitRatio <= 1 &&
          static_cast<unsigned>(window.hitProp) <= CU_ACCESS_PROPERTY_PERSISTING &&
          static_cast<unsigned>(window.missProp) <= CU_ACCESS_PROPERTY_STREAMING);
}

const CUlaunchAttributeValue& checked(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  switch (id) {
    case CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW:
      check(value.accessPolicyWindow);
      break;
    case CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY:
      require(value.syncPolicy >= CU_SYNC_POLICY_AUTO &&
              value.syncPolicy <= CU_SYNC_POLICY_BLOCKING_SYNC);
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN:
      require(static_cast<unsigned>(value.memSyncDomain) <= CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE);
      break;
    case CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP:
      // The device reports one domain.
      require(value.memSyncDomainMap.default_ == 0 && value.memSyncDomainMap.remote == 0);
      break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      require(static_cast<unsigned>(value.clusterSchedulingPolicyPreference) <=
              CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING);
      break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      if (std::max({value.clusterDim.x, value.clusterDim.y, value.clusterDim.z}) > 1) {
        refuse_feature("clusters");
      }
      break;
    case CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE:
      if (value.deviceUpdatableKernelNode.deviceUpdatable != 0) {
        refuse_feature("nodes that kernels update");
      }
      break;
    default:
      break;
  }
  return value;
}

CUlaunchAttributeValue value_in(const Attributes& attributes, CUlaunchAttributeID id) {
  if (const auto found = attributes.find(id); found != attributes.end()) return found->second;
  CUlaunchAttributeValue value{};
  if (id == CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY)
    value.syncPolicy = static_cast<CUsynchronizationPolicy>(~0U);
  return value;
}

Node& kernel_node(CUgraphNode handle) { return node_of(handle, CU_GRAPH_NODE_TYPE_KERNEL); }

void assign(Call& call, Node& node, Attributes attributes) {
  if (is_cooperative(attributes) != node.operation->is_cooperative) {
    node.operation = make_operation(call, node.operation->parameters, is_cooperative(attributes));
  }
  node.attributes = std::move(attributes);
}

}  // namespace

bool rgpu::cpu::is_cooperative(const Attributes& attributes) {
  return value_in(attributes, CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0;
}

CUlaunchAttributeValue rgpu::cpu::attribute_of(const Node& node, CUlaunchAttributeID id) {
  require(suits_a_node(id));
  return value_in(node.attributes, id);
}

Attributes rgpu::cpu::attributes_of_launch(const Stream& stream,
                                           std::span<const CUlaunchAttribute> given) {
  Attributes attributes = stream.attributes;
  attributes.erase(CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY);
  if (stream.priority != 0) attributes[CU_LAUNCH_ATTRIBUTE_PRIORITY].priority = stream.priority;
  for (const CUlaunchAttribute& attribute : given) {
    if (suits_a_node(attribute.id))
      attributes[attribute.id] = checked(attribute.id, attribute.value);
  }
  return attributes;
}

CUresult cuStreamGetAttribute(CUstream handle, CUstreamAttrID id, CUstreamAttrValue* value) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    require(suits_a_stream(id));
    out(value) = value_in(stream->attributes, id);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) value->priority = stream->priority;
  });
}

CUresult cuStreamSetAttribute(CUstream handle, CUstreamAttrID id, const CUstreamAttrValue* value) {
  return api([&](Call& call) {
    const auto stream = call.live_stream(handle);
    require(suits_a_stream(id) && value != nullptr);
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY) {
      stream->priority = std::clamp(value->priority, kGreatestPriority, 0);
    } else {
      stream->attributes[id] = checked(id, *value);
    }
  });
}

CUresult cuStreamCopyAttributes(CUstream to_handle, CUstream from_handle) {
  return api([&](Call& call) {
    const auto to = call.live_stream(to_handle);
    const auto from = call.live_stream(from_handle);
    require(to->context == from->context);
    to->attributes = from->attributes;
    to->priority = from->priority;
  });
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       CUkernelNodeAttrValue* value) {
  return api([&](Call&) { out(value) = attribute_of(kernel_node(node), id); });
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue* value) {
  return api([&](Call& call) {
    Attributes attributes = kernel_node(node).attributes;
    require(suits_a_node(id));
    attributes[id] = checked(id, out(value));
    assign(call, kernel_node(node), std::move(attributes));
  });
}

CUresult cuGraphKernelNodeCopyAttributes(CUgraphNode to_handle, CUgraphNode from_handle) {
  return api([&](Call& call) {
    Node& to = kernel_node(to_handle);
    const Node& from = kernel_node(from_handle);
    require(to.operation->context == from.operation->context);
    assign(call, to, from.attributes);
  });
}
